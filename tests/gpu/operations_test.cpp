// Every vector operation set that this processor can run, against the scalar reference.

#include <catch2/catch.hpp>
#include <cmath>

#include "gpu/cpu/operation_sets.hpp"
#include "tests/gpu/support.hpp"

namespace troupe::testing {
namespace {

using Values = std::vector<float>;

constexpr double tolerance = 2e-5;
constexpr ElementType types[] = {ElementType::f32, ElementType::f16, ElementType::bf16};

void for_each_set(const std::function<void(Operations&)>& body) {
  cpu::ThreadPool pool(3);
  for (const cpu::Kernels* kernels : cpu::supported_kernels()) {
    CAPTURE(kernels->name);
    body(*cpu::make_vector_operations(*kernels, pool));
  }
}

void check_against_reference(const std::function<Values(Operations&)>& compute) {
  const Values expected = compute(*cpu::make_reference_operations());
  for_each_set([&](Operations& set) { CHECK(worst_error(compute(set), expected) < tolerance); });
}

Values project(Operations& set, const MatrixSource& source, Quant quant, const Values& input) {
  int rows = 0;
  for (const Tensor& part : source.weights) rows += part.rows;
  const int tokens = static_cast<int>(input.size()) / source.weights.front().columns;
  Guarded in(tokens, input);
  Guarded out(tokens, source.gated ? rows / 2 : rows);
  set.project(*set.load_matrix(source, quant), in.view(), out.view());
  return out.values();
}

MatrixSource random_source(Random& random, ElementType type, int columns, bool gated) {
  MatrixSource source{.gated = gated};
  const bool biased = random.between(0, 1) == 1;
  int rows = random.between(1, 50);
  for (int part = gated ? 2 : random.between(1, 3); part > 0; --part) {
    if (!gated) rows = random.between(1, 40);
    const float deviation = 1 / std::sqrt(static_cast<float>(columns));
    source.weights.push_back(make_tensor(type, rows, random.normal(rows * columns, deviation)));
    if (biased) source.biases.push_back(make_tensor(type, 1, random.normal(rows)));
  }
  return source;
}

/// Stores whole sequences on shuffled pages of a poisoned cache, and attends with their ends.
Values attend(Operations& set, const HeadShape& heads, const std::vector<int>& lengths, int seed,
              float deviation = 1, int window = 0) {
  constexpr int pages_each = 30;
  constexpr int layer = 1;
  Random random(seed);
  const int page_count = pages_each * static_cast<int>(lengths.size());
  const std::vector<PageId> pages = random.shuffled_pages(page_count);
  const auto cache = set.make_cache({3, heads, page_count});
  poison(*cache);

  std::vector<TokenRun> stored;
  std::vector<TokenRun> asked;
  int tokens = 0;
  int outputs = 0;
  for (const int length : lengths) {
    const auto own = std::span(pages).subspan(stored.size() * pages_each, (length + 15) / 16);
    const int count = random.between(1, std::min(length, 20));
    stored.push_back({tokens, length, 0, own});
    asked.push_back({tokens + length - count, count, length - count, own});
    tokens += length;
    outputs += count;
  }
  Guarded qkv(tokens, random.normal(tokens * heads.qkv_width(), deviation));
  Guarded out(outputs, heads.query_width());
  set.rotate_and_store(qkv.view(), {},
                       {random.normal(tokens * heads.head_dim, 0.7F), heads.head_dim}, stored,
                       *cache, layer);
  const AttentionRule rule{1 / std::sqrt(static_cast<float>(heads.head_dim)), window};
  set.attend(qkv.view(), asked, *cache, layer, rule, out.view());
  Values result = out.values();
  const Values rotated = qkv.values();
  result.insert(result.end(), rotated.begin(), rotated.end());
  return result;
}

}  // namespace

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

TEST_CASE("products match the reference for every format and remainder") {
  const Quant quant = GENERATE(Quant::none, Quant::q8, Quant::q4);
  Random random(1);
  for (int trial = 0; trial < 78; ++trial) {
    const int tokens = trial < 72 ? 1 + trial / 6 : random.between(190, 400);
    const int columns = trial % 7 == 0 ? 64 : random.between(1, 330);
    const MatrixSource source = random_source(random, types[trial % 3], columns, trial % 2 == 1);
    const Values input = random.normal(tokens * columns);
    CAPTURE(quant, trial, tokens, columns);
    check_against_reference([&](Operations& set) { return project(set, source, quant, input); });
  }
}

TEST_CASE("some of a product's outputs have the bits of the whole, and far ones are skipped") {
  const Quant quant = GENERATE(Quant::none, Quant::q8, Quant::q4);
  const ElementType type = types[GENERATE(0, 1, 2)];
  constexpr int rows = 205;
  constexpr int tokens = 7;
  Random random(3);
  const MatrixSource source{.weights = {make_tensor(type, rows, random.normal(rows * 70))}};
  const Values input = random.normal(tokens * 70);
  const std::uint64_t wanted[] = {1ULL << 31, 0, 1ULL << 32, 1ULL << 12};
  for_each_set([&](Operations& set) {
    const Values whole = project(set, source, quant, input);
    Guarded in(tokens, input);
    Guarded out(tokens, rows);
    set.project_some(*set.load_matrix(source, quant), in.view(), wanted, out.view());
    const Values some = out.values();
    for (int index = 0; index < tokens * rows; ++index) {
      const int row = index % rows;
      CAPTURE(index);
      REQUIRE((some[index] == whole[index] || (some[index] == 0 && !allows(wanted, row))));
      if (row / 64 == 1) REQUIRE(some[index] == 0);
    }
  });
}

TEST_CASE("a product can add to its output, and its parts can differ in type") {
  const Quant quant = GENERATE(Quant::none, Quant::q8, Quant::q4);
  Random random(2);
  MatrixSource source;
  for (const ElementType type : {ElementType::bf16, ElementType::f32, ElementType::f16}) {
    source.weights.push_back(make_tensor(type, 15, random.normal(15 * 70, 0.1F)));
  }
  const Values input = random.normal(9 * 70);
  const Values start = random.normal(9 * 45);
  check_against_reference([&](Operations& set) {
    Guarded in(9, input);
    Guarded sum(9, start);
    set.project_add(*set.load_matrix(source, quant), in.view(), sum.view());
    return sum.values();
  });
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
  check_against_reference([&](Operations& set) { return project(set, source, Quant::q8, rows); });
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

TEST_CASE("an input that is not finite spoils its own token and no other") {
  const Quant quant = GENERATE(Quant::none, Quant::q8, Quant::q4);
  const float bad = GENERATE(NAN, INFINITY);
  Random random(5);
  const MatrixSource source{{make_tensor(ElementType::bf16, 20, random.normal(20 * 64))}};
  for (const int place : {0, 17, 63}) {
    Values input = random.normal(3 * 64);
    input[64 + place] = bad;
    for_each_set([&](Operations& set) {
      const Values out = project(set, source, quant, input);
      for (int i = 0; i < 60; ++i) REQUIRE(std::isfinite(out[i]) == (i / 20 != 1));
    });
  }
}

TEST_CASE("the gate is right for large and small inputs") {
  const Tensor one = make_tensor(ElementType::f32, 1, Values{1});
  Values input = {0, 1e-20F, -1e4F, 1e4F};
  for (int i = -1000; i < 1000; ++i) input.push_back(static_cast<float>(i) / 9);
  check_against_reference([&](Operations& set) {
    return project(set, {.weights = {one, one}, .gated = true}, Quant::none, input);
  });
}

TEST_CASE("embedding and normalisation match the reference") {
  const Quant quant = GENERATE(Quant::none, Quant::q8, Quant::q4);
  const int width = GENERATE(1, 7, 64, 99);
  Random random(6);
  const std::vector<TokenId> ids = random.shuffled_pages(35);
  for (const ElementType type : types) {
    const Tensor table = make_tensor(type, 35, random.normal(35 * width));
    const Tensor weight = make_tensor(type, 1, random.normal(width));
    check_against_reference([&](Operations& set) {
      Guarded embedded(35, width);
      set.embed(*set.load_matrix({{table}}, quant), ids, embedded.view());
      return embedded.values();
    });
    check_against_reference([&](Operations& set) {
      Guarded in(35, to_floats(table));
      Guarded out(35, width);
      set.normalize(in.view(), {.weight = set.load_vector(weight), .epsilon = 0.05F}, out.view());
      return out.values();
    });
  }
}

TEST_CASE("attention matches the reference around every page and tile boundary") {
  const HeadShape heads = GENERATE(HeadShape{1, 1, 2}, HeadShape{6, 2, 64}, HeadShape{7, 1, 22},
                                   HeadShape{2, 2, 128}, HeadShape{50, 1, 6}, HeadShape{2, 1, 256});
  const std::vector<std::vector<int>> batches = {
      {1}, {129}, {390}, {257, 3}, {15, 16, 17, 127, 128, 130, 1, 2}};
  int seed = 0;
  for (const std::vector<int>& lengths : batches) {
    CAPTURE(heads.query_heads, heads.head_dim, lengths, ++seed);
    check_against_reference([&](Operations& set) { return attend(set, heads, lengths, seed); });
  }
}

TEST_CASE("a sliding window matches the reference wherever it begins") {
  const HeadShape heads = GENERATE(HeadShape{1, 1, 8}, HeadShape{7, 1, 22}, HeadShape{4, 2, 16});
  const int window = GENERATE(1, 2, 17, 127, 128, 129, 260);
  int seed = 0;
  for (const std::vector<int>& lengths : {std::vector{390}, {258, 131, 1, 18, 145}}) {
    CAPTURE(heads.query_heads, window, lengths, ++seed);
    check_against_reference(
        [&](Operations& set) { return attend(set, heads, lengths, seed + window, 1, window); });
  }
}

TEST_CASE("attention stays finite for scores and values beyond the range of F16") {
  check_against_reference([](Operations& set) { return attend(set, {2, 1, 16}, {300}, 1, 1e5F); });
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
  attention.merge = [](const float*, int, float*) {};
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

}  // namespace troupe::testing
