#include "gpu/cpu/kernels/vector_math.hpp"
#include "gpu/model/tensor.hpp"

namespace troupe::cpu::TROUPE_ISA {
namespace {

template <Floats (*Widen)(Halves)>
void widen(const void* in, int count, float* out) {
  for_each_vector(count, [=](int i, int used) {
    store(Widen(load<Halves>(static_cast<const char*>(in) + 2 * i, used)), out + i, used);
  });
}

void narrow(const float* in, int count, std::uint16_t* out) {
  for_each_vector(count, [=](int i, int used) {
    const Floats values = greatest(splat(-largest_f16), load(in + i, used));
    store(narrow_f16(values > largest_f16 ? splat(largest_f16) : values), out + i, used);
  });
}

void add(const float* in, int count, float* sum) {
  for_each_vector(count, [=](int i, int used) {
    store(load(sum + i, used) + load(in + i, used), sum + i, used);
  });
}

void scale(const float* in, float factor, int count, float* out) {
  for_each_vector(count,
                  [=](int i, int used) { store(load(in + i, used) * factor, out + i, used); });
}

void gate(const float* gates, const float* ups, int count, float* out) {
  for_each_vector(count, [=](int i, int used) {
    const Floats x = load(gates + i, used);
    const Floats decay = exp_nonpositive(-magnitude(x));
    const Floats sigmoid = (x < 0.0F ? decay : splat(1)) / (1.0F + decay);
    store(x * sigmoid * load(ups + i, used), out + i, used);
  });
}

void normalize(const float* in, const float* weight, float epsilon, int count, float* out) {
  Floats squares{};
  for_each_vector(count, [&](int i, int used) {
    const Floats values = load(in + i, used);
    squares = multiply_add(values, values, squares);
  });
  const float factor = 1 / __builtin_sqrtf(lane_sum(squares) / static_cast<float>(count) + epsilon);
  for_each_vector(count, [=](int i, int used) {
    store(load(in + i, used) * factor * load(weight + i, used), out + i, used);
  });
}

void rotate(const float* rotation, int head_dim, float* head) {
  const int half = head_dim / 2;
  for_each_vector(half, [=](int i, int used) {
    const Floats cosine = load(rotation + i, used);
    const Floats sine = load(rotation + half + i, used);
    const Floats x = load(head + i, used);
    const Floats y = load(head + half + i, used);
    store(x * cosine - y * sine, head + i, used);
    store(y * cosine + x * sine, head + half + i, used);
  });
}

}  // namespace

constinit const RowKernels row_kernels = {
    .widen_f16 = widen<widen_f16>,
    .widen_bf16 = widen<widen_bf16>,
    .narrow_f16 = narrow,
    .add = add,
    .scale = scale,
    .gate = gate,
    .normalize = normalize,
    .rotate = rotate,
};

constinit const Kernels kernels = {isa_name, product_kernels, attention_kernels, row_kernels};

}  // namespace troupe::cpu::TROUPE_ISA
