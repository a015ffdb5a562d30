// Products and embeddings in every format, against sums in doubles of what `to_floats` gives.

#include <catch2/catch.hpp>

#include "tests/cuda/product_support.hpp"

namespace troupe::testing {
namespace {

using cuda::Precision;

constexpr int many_tokens = 129;  // From here on, quantised weights are expanded to BF16.

struct ProductCase {
  int tokens = 1;
  Quant quant = Quant::none;
  Activation activation = Activation::none;
  bool adds = false;
  bool is_input_f32 = true;  // Or else in the matrix's own precision.
  Precision out = Precision::f32;
  int shift = 0;
};

struct ProductRig {
  explicit ProductRig(const cuda::ProductBounds& bounds = {}) : products(context, bounds) {}

  void check(const MatrixSource& source, const ProductCase& test) {
    const int columns = source.weights.front().columns;
    const std::vector<float> input = exact_inputs(random, test.tokens * columns);
    std::vector<float> expected =
        expected_product(source, test.quant, test.activation, input, test.tokens >= many_tokens);
    std::vector<float> start(expected.size(), NAN);
    if (test.adds) {
      start = random.normal(static_cast<int>(start.size()));
      std::ranges::transform(expected, start, expected.begin(), std::plus());
    }
    const auto matrix = products.load(source, test.quant);
    const Banded in(context.stream, test.tokens, input,
                    test.is_input_f32 ? Precision::f32 : cuda::input_precision(*matrix),
                    test.shift);
    const Banded out(context.stream, test.tokens, start, test.out, test.shift);
    products.multiply(*matrix, test.activation, in.view(), test.adds, out.view());
    const double rounding = test.out == Precision::bf16  ? 0x1p-8
                            : test.out == Precision::f16 ? 0x1p-11
                                                         : 0;
    CAPTURE(matrix->format(), columns, out.view().width, source.gated, source.biases.size());
    CAPTURE(test.tokens, test.activation, test.adds, test.is_input_f32, test.out);
    // Tensor cores cut their sums short, so the error grows with the columns.
    CHECK(worst_error(out.read(), expected) < 1e-4 + 2e-7 * columns + rounding);
  }

  MatrixSource source(const std::vector<std::pair<ElementType, int>>& parts, int columns,
                      bool is_biased = false, bool is_gated = false) {
    MatrixSource result{.gated = is_gated};
    for (const auto& [type, rows] : parts) {
      result.weights.push_back(random_weights(random, type, rows, columns));
      if (is_biased) result.biases.push_back(make_tensor(ElementType::f32, 1, random.normal(rows)));
    }
    return result;
  }

  cuda::Context context{test_limits};
  cuda::Products products;
  Random random{1};
};

ElementType any_type(int index) {
  return static_cast<ElementType>(index);
}
constexpr int type_count = float_types.size() + quantized_types.size();

/// Neither whole units nor whole steps, where the type allows that.
int awkward_columns(ElementType type) {
  return block_values(type) == 256 ? 768 : block_values(type) == 32 ? 352 : 328;
}

}  // namespace

TEST_CASE("a product is right in every format, for every kernel") {
  ProductRig rig;
  for (int index = 0; index < type_count; ++index) {
    const ElementType type = any_type(index);
    for (const int tokens : {1, 8, 13, 35, many_tokens}) {
      rig.check(rig.source({{type, 37}}, awkward_columns(type)),
                {.tokens = tokens, .is_input_f32 = tokens == 8});
    }
  }
}

TEST_CASE("a warp takes several steps along a long row, and a block several strips") {
  ProductRig rig;
  for (const ElementType type : {ElementType::f32, ElementType::bf16, ElementType::q4_k}) {
    rig.check(rig.source({{type, 5}}, 4352), {.tokens = 2});
    rig.check(rig.source({{type, 200}}, 256, true), {.tokens = 9});
  }
}

TEST_CASE("fused matrices are right for any parts, epilogue and precision") {
  // Bounds so small that loading, expanding and finishing all go in pieces.
  const bool is_cramped = GENERATE(false, true);
  ProductRig rig(is_cramped ? cuda::ProductBounds{1, 1, 2000, 3000} : cuda::ProductBounds{});
  Random& random = rig.random = Random(is_cramped ? 2 : 3);
  for (int trial = 0; trial < 90; ++trial) {
    CAPTURE(is_cramped, trial);
    const bool has_blocks = trial % 3 == 0;
    const bool is_gated = trial % 2 == 0;
    const auto pick_type = [&] {
      return any_type(random.between(0, has_blocks ? type_count - 1 : 2));
    };
    const auto pick_rows = [&] {
      return trial % 5 < 2 ? 16 * random.between(1, 2) : random.between(1, 40);
    };
    std::vector<std::pair<ElementType, int>> parts(is_gated ? 2 : random.between(1, 3),
                                                   {pick_type(), pick_rows()});
    for (auto& [type, rows] : parts) {
      if (random.between(0, 2) == 0) type = pick_type();
      if (!is_gated) rows = pick_rows();
    }
    const int columns = has_blocks      ? 256
                        : trial % 7 < 3 ? 8 * random.between(1, 20)
                                        : random.between(1, 150);
    ProductCase test{
        .tokens = random.between(0, 2) == 0 ? random.between(100, 160) : random.between(1, 36),
        .quant = static_cast<Quant>(std::max(0, random.between(-1, 2))),
        .activation = static_cast<Activation>(std::max(0, random.between(-1, 2))),
        .is_input_f32 = random.between(0, 1) == 0};
    if (trial % 5 < 2) test.out = static_cast<Precision>(random.between(0, 2));
    test.adds = test.out == Precision::f32 && random.between(0, 1) == 0;
    if (test.is_input_f32 && test.out == Precision::f32) test.shift = 4 * random.between(0, 1);
    rig.check(rig.source(parts, columns, random.between(0, 1) == 0, is_gated), test);
  }
}

TEST_CASE("a matrix may be one weight") {
  ProductRig rig;
  for (const Quant quant : {Quant::none, Quant::q8, Quant::q4}) {
    for (const ElementType type : float_types) {
      for (const int tokens : {1, many_tokens}) {
        rig.check(rig.source({{type, 1}, {type, 1}}, 1, true, true),
                  {tokens, quant, Activation::silu});
      }
    }
  }
}

TEST_CASE("a token that is not finite spoils no other token's product") {
  ProductRig rig;
  for (const ElementType type : {ElementType::f32, ElementType::bf16, ElementType::q4_1}) {
    const auto matrix = rig.products.load(rig.source({{type, 20}}, 96), Quant::none);
    for (const int tokens : {3, 18, many_tokens}) {
      std::vector<float> input = exact_inputs(rig.random, tokens * 96);
      input[96] = NAN;
      input.back() = INFINITY;
      const Banded in(rig.context.stream, tokens, input);
      const Banded out(rig.context.stream, tokens, std::vector<float>(tokens * 20));
      rig.products.multiply(*matrix, Activation::none, in.view(), false, out.view());
      const std::vector<float> values = out.read();
      for (int i = 0; i < tokens * 20; ++i) {
        CAPTURE(type, tokens, i);
        REQUIRE(std::isfinite(values[i]) == (i / 20 != 1 && i / 20 != tokens - 1));
      }
    }
  }
}

TEST_CASE("inputs beyond F16 saturate for F16 weights, and are kept for the others") {
  ProductRig rig;
  const Banded in(rig.context.stream, 1, {0x1p20F});
  const Banded out(rig.context.stream, 1, {0});
  const auto product = [&](ElementType type, Quant quant) {
    const auto matrix = rig.products.load({{make_tensor(type, 1, std::vector{-8.0F})}}, quant);
    rig.products.multiply(*matrix, Activation::none, in.view(), false, out.view());
    return out.read().front();
  };
  CHECK(product(ElementType::f16, Quant::none) == -8 * largest_f16);
  CHECK(product(ElementType::bf16, Quant::none) == -0x1p23F);
  CHECK(product(ElementType::f16, Quant::q4) == -0x1p23F);
}

TEST_CASE("an embedding gives exactly the rows of any table") {
  ProductRig rig;
  const OnDevice<TokenId> picks(rig.context.stream, {7, 36, 20});
  const auto check = [&](const MatrixSource& source, Quant quant) {
    const int width = source.weights.front().columns;
    std::vector<float> table;
    for (const Tensor& part : source.weights) {
      std::ranges::copy(loaded_values(part, quant), std::back_inserter(table));
    }
    std::vector<TokenId> ids = rig.random.shuffled_pages(37);
    std::vector<float> expected;
    for (TokenId& id : ids) {
      expected.insert(expected.end(), table.begin() + id * width, table.begin() + (id + 1) * width);
      if (id == 36) id = ~1;
    }
    const auto matrix = rig.products.load(source, quant);
    CAPTURE(matrix->format(), width);
    const Banded out(rig.context.stream, 37, std::vector<float>(expected.size(), NAN));
    rig.products.embed(*matrix, ids, picks.data(), false, out.view());
    CHECK(out.read() == expected);
    rig.products.embed(*matrix, ids, picks.data(), true, out.view());
    for (float& value : expected) value *= 2;
    CHECK(out.read() == expected);
  };
  for (int index = 0; index < type_count; ++index) {
    check(rig.source({{any_type(index), 37}}, awkward_columns(any_type(index))), Quant::none);
  }
  for (const Quant quant : {Quant::none, Quant::q8, Quant::q4}) {
    for (const int width : {1, 99, 2051}) {
      check(rig.source({{ElementType::bf16, 20}, {ElementType::f16, 17}}, width), quant);
    }
  }
}

TEST_CASE("8-bit groups are within half a step, and keep what is not finite") {
  Random random(4);
  for (const float size : {1e-5F, 1.0F, 1e5F}) {
    const Tensor tensor = make_tensor(ElementType::f32, 1, random.normal(32, size));
    const std::vector<float> exact = to_floats(tensor);
    const std::vector<float> rounded = loaded_values(tensor, Quant::q8);
    const float peak = std::abs(std::ranges::max(exact, {}, [](float x) { return std::abs(x); }));
    for (int i = 0; i < 32; ++i) CHECK(std::abs(rounded[i] - exact[i]) < peak / 253 + 0x1p-25F);
  }
  for (const float bad : {NAN, INFINITY}) {
    const Tensor tensor = make_tensor(ElementType::f32, 2, std::vector{1.0F, bad, 0.0F, 0.0F});
    const std::vector<float> rounded = loaded_values(tensor, Quant::q8);
    CHECK(std::isnan(rounded[1]));
    CHECK(rounded[3] == 0);
  }
}

TEST_CASE("a matrix takes the memory that was foretold, and little more than in its file") {
  ProductRig rig;
  for (int index = 0; index < type_count; ++index) {
    const ElementType type = any_type(index);
    const MatrixSource source = rig.source({{type, 32}, {type, 16}}, 512);
    const auto matrix = rig.products.load(source, Quant::none);
    CHECK(matrix->format() == element_name(type));
    const auto bytes = std::ssize(matrix->memory());
    CHECK(bytes == cuda::device_matrix_bytes(type, 32, 512, Quant::none) +
                       cuda::device_matrix_bytes(type, 16, 512, Quant::none));
    CHECK(100 * bytes <= 103 * 48 * static_cast<std::int64_t>(source.weights[0].row_bytes()));
  }
  const MatrixSource odd = rig.source({{ElementType::f16, 5}}, 67);
  for (const Quant quant : {Quant::none, Quant::q8, Quant::q4}) {
    CHECK(std::ssize(rig.products.load(odd, quant)->memory()) ==
          cuda::device_matrix_bytes(ElementType::f16, 5, 67, quant));
  }
  CHECK(cuda::device_matrix_bytes(ElementType::bf16, 262'144, 16'384, Quant::none) == 1LL << 33);
}

TEST_CASE("a matrix names its formats, and asks for the input that all its parts read") {
  using enum ElementType;
  ProductRig rig;
  const auto load = [&](ElementType first, ElementType second, int columns, Quant quant) {
    return rig.products.load(rig.source({{first, 2}, {second, 2}}, columns), quant);
  };
  CHECK(load(q6_k, q4_k, 256, Quant::q8)->format() == "Q4_K+Q6_K");
  CHECK(load(f16, q8_0, 32, Quant::q8)->format() == "Q8_0");
  CHECK(load(f16, q8_0, 32, Quant::q4)->format() == "Q4_0+Q8_0");
  CHECK(cuda::input_precision(*load(f16, f16, 8, Quant::none)) == Precision::f16);
  CHECK(cuda::input_precision(*load(f16, f32, 8, Quant::q4)) == Precision::bf16);
  CHECK(cuda::input_precision(*load(bf16, q4_k, 256, Quant::none)) == Precision::bf16);
  CHECK(cuda::input_precision(*load(bf16, bf16, 12, Quant::none)) == Precision::f32);
  CHECK(cuda::input_precision(*load(bf16, f16, 8, Quant::none)) == Precision::f32);
}

TEST_CASE("a matrix that is too large, and values that do not fit, are refused") {
  ProductRig rig;
  const auto load = [&] { rig.products.load({{{ElementType::f16, 3'000'000, 8}}}, Quant::none); };
  CHECK_THAT(error_of(load), Catch::Contains("3000000 x 8") && Catch::Contains("limit"));
  const auto matrix = rig.products.load(rig.source({{ElementType::bf16, 8}}, 8), Quant::none);
  const auto refusal = [&](int tokens, int width, Precision precision) {
    return error_of([&] {
      rig.products.multiply(*matrix, Activation::none, {nullptr, tokens, width, precision}, false,
                            {nullptr, tokens, 8});
    });
  };
  CHECK_THAT(refusal(test_limits.max_tokens + 1, 8, Precision::f32),
             Catch::Contains("more tokens"));
  CHECK_THAT(refusal(1, 16, Precision::f32), Catch::Contains("does not fit"));
  CHECK_THAT(refusal(1, 8, Precision::f16), Catch::Contains("another precision"));
}

TEST_CASE("a matrix that several threads pack is whole") {
  ProductRig rig;
  const MatrixSource source =
      rig.source({{ElementType::q5_k, 1001}, {ElementType::q5_k, 1100}}, 256);
  const std::vector<float> table = to_floats(source.weights[1]);
  std::vector<TokenId> ids;
  std::vector<float> expected;
  for (int row = 0; row < 1100; row += 7) {
    ids.push_back(1001 + row);
    expected.insert(expected.end(), table.begin() + row * 256, table.begin() + (row + 1) * 256);
  }
  const auto matrix = rig.products.load(source, Quant::none);
  const Banded out(rig.context.stream, static_cast<int>(ids.size()),
                   std::vector<float>(expected.size()));
  rig.products.embed(*matrix, ids, nullptr, false, out.view());
  CHECK(out.read() == expected);
}

TEST_CASE("products are right at a real model's sizes", "[.][large]") {
  ProductRig rig;
  for (const ElementType type : {ElementType::bf16, ElementType::q8_0, ElementType::q4_k}) {
    for (const int tokens : {1, 16, 33, many_tokens}) {
      rig.check(rig.source({{type, 4096}}, 4096), {.tokens = tokens, .adds = true});
      rig.check(rig.source({{type, 14336}, {type, 14336}}, 512, false, true),
                {.tokens = tokens, .activation = Activation::silu, .out = Precision::bf16});
      rig.check(rig.source({{type, 150'001}}, 256), {.tokens = tokens, .is_input_f32 = false});
    }
  }
}

}  // namespace troupe::testing
