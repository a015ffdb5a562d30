// What only the CPU's operation sets promise, and the comparators of all the suite.

#include <catch2/catch.hpp>
#include <cmath>

#include "gpu/cpu/operation_sets.hpp"
#include "tests/gpu/subjects.hpp"
#include "tests/gpu/support.hpp"

namespace troupe::testing {

using Values = std::vector<float>;

TEST_CASE("the comparators fail on NaN and on nothing, and guard bands notice a write") {
  CHECK(worst_error(Values{1, 3}, Values{1, 1}) == 1);
  CHECK(std::isinf(worst_error(Values{NAN, 1}, Values{NAN, 1})));
  CHECK(std::isinf(worst_error(Values{1}, Values{1, 1})));
  CHECK(std::isinf(worst_error({}, {})));
  CHECK_FALSE(same_bits(Values{NAN}, Values{NAN}));
  CHECK_FALSE(same_bits(Values{0.0F}, Values{-0.0F}));
  Guarded guarded(1, 2);
  guarded.view().data[2] += 1;
  CHECK_THROWS(guarded.values());
}

TEST_CASE("q8's 16-bit sums are exact for the inputs that come closest to overflow") {
  // Each row meets itself and its negative: parallel vectors give the largest products.
  Random random(3);
  Values rows;
  for (int row = 0; row < 400; ++row) {
    const Values noise = random.normal(cpu::q8_block, row < 200 ? 0.004F : 0.3F);
    const int pattern = random.between(0, 255) | 1;
    for (int i = 0; i < cpu::q8_block; ++i) {
      const bool is_large = row % 2 == 0 ? i % 8 == 0 : (pattern >> i % 8 & 1) != 0;
      rows.push_back((row % 4 < 2 ? 1.0F : -1.0F) * (is_large || row % 5 == 0 ? 1 + noise[i] : 0));
    }
  }
  const MatrixSource source{{make_tensor(ElementType::f32, 400, rows)}};
  check_against_reference(accuracy.quantized_products,
                          [&](Operations& set) { return project(set, source, Quant::q8, rows); });
}

TEST_CASE("every F16 converts exactly, and every tie rounds to even") {
  CHECK(from_f16(0x3c00) == 1);
  CHECK(from_f16(0x8001) == -0x1p-24F);
  CHECK(from_f16(0x7bff) == 65504);
  CHECK(from_f16(0xfc00) == -INFINITY);
  Values values = {1e9F, -INFINITY};
  std::vector<std::uint16_t> expected = {0x7bff, 0xfbff};
  for (std::uint16_t bits = 0; bits < 0x7bff; ++bits) {
    values.insert(values.end(), {-from_f16(bits), (from_f16(bits) + from_f16(bits + 1)) / 2});
    expected.push_back(bits | 0x8000);
    expected.push_back(bits + bits % 2);
  }
  const auto count = static_cast<int>(values.size());
  Values exact(count);
  std::ranges::transform(expected, exact.begin(), from_f16);
  CHECK(std::ranges::equal(values, expected, {}, to_f16));
  for (const cpu::Kernels* kernels : cpu::supported_kernels()) {
    std::vector<std::uint16_t> narrowed(count);
    Values widened(count);
    kernels->rows.narrow_f16(values.data(), count, narrowed.data());
    kernels->rows.widen_f16(expected.data(), count, widened.data());
    CHECK(std::ranges::equal(narrowed, expected));
    CHECK(same_bits(widened, exact));
  }
}

TEST_CASE("kernels that fail the start-up check are reported and passed over") {
  const cpu::Kernels& good = cpu::portable::kernels;
  cpu::ProductKernels products = good.products;
  products.multiply_q8 = [](const cpu::Product& product) {
    cpu::portable::kernels.products.multiply_q8(product);
    product.out[0] = NAN;
  };
  cpu::AttentionKernels attention = good.attention;
  attention.attend_tile = [](const cpu::KvTile&, const float*, const int*, const int*, int,
                             float*) {};
  const cpu::Kernels bad_products{"first", products, good.attention, good.rows};
  const cpu::Kernels bad_attention{"second", good.products, attention, good.rows};
  const std::vector<const cpu::Kernels*> candidates = {&bad_products, &bad_attention, &good};

  cpu::ThreadPool pool(2);
  std::vector<std::string> warnings;
  CHECK(cpu::choose_operations(candidates, Quant::q8, pool, warnings)->name() == good.name);
  REQUIRE(warnings.size() == 2);
  CHECK_THAT(warnings[0], Catch::Contains("first") && Catch::Contains("matrix product"));
  CHECK_THAT(warnings[1], Catch::Contains("second") && Catch::Contains("attention"));
  CHECK(cpu::choose_operations(std::span(candidates).first(2), Quant::q8, pool, warnings)->name() ==
        "scalar reference");
}

TEST_CASE("q8 stays close to the exact product at any magnitude") {
  const float size = GENERATE(1e-12F, 1.0F, 1e12F);
  Random random(4);
  const Tensor weights = make_tensor(ElementType::f32, 40, random.normal(40 * 256, size / 16));
  Values input = random.normal(5 * 256, 1 / size);
  std::fill_n(input.begin(), 40, 0.0F);
  for_each_set([&](Operations& set) {
    const double error = worst_error(project(set, {{weights}}, Quant::q8, input),
                                     project(set, {{weights}}, Quant::none, input));
    CHECK(error > 1e-3);
    CHECK(error < 0.04);
  });
}

TEST_CASE("the start-up check runs each kernel that only some families use") {
  const cpu::Kernels& good = cpu::portable::kernels;
  std::vector<cpu::RowKernels> broken(3, good.rows);
  broken[0].gate_gelu = good.rows.gate_silu;
  broken[1].rotate_interleaved = good.rows.rotate;
  broken[2].subtract_mean = [](const float* in, int count, float* out) {
    cpu::portable::kernels.rows.scale(in, 1, count, out);
  };
  cpu::ThreadPool pool(1);
  for (const cpu::RowKernels& rows : broken) {
    const cpu::Kernels kernels{"broken", good.products, good.attention, rows};
    std::vector<std::string> warnings;
    cpu::choose_operations(std::array{&kernels}, Quant::none, pool, warnings);
    CHECK(warnings.size() == 1);
  }
}

TEST_CASE("outputs far from any wanted one are skipped") {
  const Quant quant = GENERATE(Quant::none, Quant::q8, Quant::q4);
  Random random(3);
  const MatrixSource source{{make_tensor(ElementType::bf16, 205, random.normal(205 * 70))}};
  const std::uint64_t wanted[] = {1ULL << 31, 0, 1ULL << 32, 1ULL << 12};
  for_each_set([&](Operations& set) {
    Guarded in(1, random.normal(70));
    Guarded out(1, 205);
    set.project_some(*set.load_matrix(source, quant), in.view(), wanted, out.view());
    const Values some = out.values();
    CHECK(std::count(&some[64], &some[128], 0.0F) == 64);
  });
}

}  // namespace troupe::testing
