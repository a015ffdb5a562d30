#include "tests/cuda/check/rates.hpp"

#include <algorithm>
#include <functional>
#include <stdexcept>

#include "gpu/cuda/products.hpp"
#include "tests/cuda/check/read.hpp"
#include "tests/cuda/support.hpp"

namespace troupe::gpu_check {
namespace {

constexpr std::size_t rates_staging_bytes = 1 << 20;

double runs_per_second(cuda::Stream& stream, double min_seconds, const std::function<void()>& add) {
  constexpr int runs_between_waits = 16;
  add();
  stream.wait();
  const Stopwatch stopwatch;
  int runs = 0;
  do {
    for (int i = 0; i < runs_between_waits; ++i, ++runs) add();
    stream.wait();
  } while (stopwatch.seconds() < min_seconds);
  return runs / stopwatch.seconds();
}

}  // namespace

double measure_bandwidth(const Plan& plan) {
  const cuda::Device device = cuda::open_device();
  cuda::Stream stream(rates_staging_bytes);
  const cuda::Memory data = cuda::allocate_device(plan.read_bytes);
  stream.fill(data.get(), 0x5B, plan.read_bytes);
  double best = 0;
  for (const int blocks_per_processor : {4, 8, 32}) {
    const testing::OnDevice<unsigned> sum(stream, {0});
    const auto add = [&] {
      stream.launch(read_kernel(), {blocks_per_processor * device.processors},
                    {data.get(), plan.read_bytes / read_piece_bytes, sum.data()});
    };
    add();
    if (sum.read().front() != static_cast<unsigned>(plan.read_bytes / 4 * 0x5B5B5B5B)) {
      throw std::runtime_error(
          "the kernel that measures bandwidth read other bytes than it should");
    }
    best = std::max(best, runs_per_second(stream, plan.min_seconds / 4, add));
  }
  return best * static_cast<double>(plan.read_bytes);
}

double measure_matrix_rate(const Plan& plan) {
  const int side = plan.product_side;
  const int tokens = plan.product_tokens;
  cuda::Context context({.max_tokens = tokens, .staging_bytes = rates_staging_bytes});
  cuda::Products products(context);
  // Zeros would draw less power, and so run at a higher clock than any model does.
  const auto weights = std::make_shared<std::string>(
      random_values(ElementType::bf16, std::int64_t{side} * side, 0.02F, 1));
  const Tensor tensor{
      ElementType::bf16, side, side, {weights, reinterpret_cast<std::byte*>(weights->data())}};
  const std::unique_ptr<Matrix> matrix = products.load({{tensor}}, Quant::none);
  const std::string inputs = random_values(ElementType::bf16, std::int64_t{tokens} * side, 1, 2);
  const cuda::Memory in = cuda::allocate_device(inputs.size());
  const cuda::Memory out = cuda::allocate_device(inputs.size());
  context.stream.upload(std::as_bytes(std::span(inputs)), in.get());
  const double runs = runs_per_second(context.stream, plan.min_seconds, [&] {
    products.multiply(*matrix, Activation::none, {in.get(), tokens, side, cuda::Precision::bf16},
                      false, {out.get(), tokens, side, cuda::Precision::bf16});
  });
  return runs * 2 * tokens * side * side;
}

}  // namespace troupe::gpu_check
