// The operations of every family, against the scalar reference.

#include <catch2/catch.hpp>
#include <cmath>

#include "gpu/model/groups.hpp"
#include "tests/gpu/subjects.hpp"
#include "tests/gpu/support.hpp"

namespace troupe::testing {
namespace {

using Values = std::vector<float>;

constexpr ElementType types[] = {ElementType::f32, ElementType::f16, ElementType::bf16};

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
  poison(set, *cache);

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
  Guarded qkv(set, tokens, random.normal(tokens * heads.qkv_width(), deviation));
  Guarded out(set, outputs, heads.query_width());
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

TEST_CASE("products match the reference for every format and remainder") {
  const Quant quant = GENERATE(Quant::none, Quant::q8, Quant::q4);
  Random random(1);
  for (int trial = 0; trial < 78; ++trial) {
    const int tokens = trial < 72 ? 1 + trial / 6 : random.between(190, 400);
    const int columns = trial % 7 == 0 ? 64 : random.between(1, 330);
    const MatrixSource source = random_source(random, types[trial % 3], columns, trial % 2 == 1);
    const Values input = random.normal(tokens * columns);
    CAPTURE(quant, trial, tokens, columns);
    check_product(source, quant, input);
  }
}

TEST_CASE("products match the reference for every GGUF type, with few tokens and with many") {
  Random random(11);
  for (const ElementType type : quantized_types) {
    for (const int tokens : {1, 9, 81, 130}) {
      const int columns = block_values(type) * random.between(1, 3);
      const int rows = random.between(1, 40);
      CAPTURE(element_name(type), tokens, rows, columns);
      check_product({{arbitrary_blocks(type, rows, columns, tokens)}}, Quant::none,
                    random.normal(tokens * columns, 0.25F));
    }
  }
}

TEST_CASE("some of a product's outputs have the bits of the whole") {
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
    Guarded in(set, tokens, input);
    Guarded out(set, tokens, rows);
    set.project_some(*set.load_matrix(source, quant), in.view(), wanted, out.view());
    const Values some = out.values();
    for (int index = 0; index < tokens * rows; ++index) {
      const int row = index % rows;
      CAPTURE(index);
      REQUIRE((some[index] == whole[index] || (some[index] == 0 && !allows(wanted, row))));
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
  check_product(source, quant, input, start);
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
  for (int i = -500; i < 500; ++i) input.push_back(static_cast<float>(i) / 4.5F);
  check_product({.weights = {one, one}, .gated = true}, Quant::none, input);
}

TEST_CASE("embedding and normalisation match the reference") {
  const Quant quant = GENERATE(Quant::none, Quant::q8, Quant::q4);
  const int width = GENERATE(1, 7, 64, 99);
  Random random(6);
  const std::vector<TokenId> ids = random.shuffled_pages(35);
  for (const ElementType type : types) {
    const Tensor table = make_tensor(type, 35, random.normal(35 * width));
    const Tensor weight = make_tensor(type, 1, random.normal(width));
    // Two ways to round to 8 bits may be a step apart.
    const bool is_same = quant != Quant::q8 || accuracy.rounds_as_reference;
    check_against_reference(is_same ? accuracy.floats : 0.04, [&](Operations& set) {
      Guarded embedded(set, 35, width);
      set.embed(*set.load_matrix({{table}}, quant), ids, embedded.view());
      return embedded.values();
    });
    check_against_reference(accuracy.floats, [&](Operations& set) {
      Guarded in(set, 35, to_floats(table));
      Guarded out(set, 35, width);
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
    check_against_reference(accuracy.attention,
                            [&](Operations& set) { return attend(set, heads, lengths, seed); });
  }
}

TEST_CASE("a sliding window matches the reference wherever it begins") {
  const HeadShape heads = GENERATE(HeadShape{1, 1, 8}, HeadShape{7, 1, 22}, HeadShape{4, 2, 16});
  const int window = GENERATE(1, 2, 17, 127, 128, 129, 260);
  int seed = 0;
  for (const std::vector<int>& lengths : {std::vector{390}, {258, 131, 1, 18, 145}}) {
    CAPTURE(heads.query_heads, window, lengths, ++seed);
    check_against_reference(accuracy.attention, [&](Operations& set) {
      return attend(set, heads, lengths, seed + window, 1, window);
    });
  }
}

TEST_CASE("attention stays finite for scores and values beyond the range of F16") {
  const auto compute = [](Operations& set) { return attend(set, {2, 1, 16}, {300}, 1, 1e5F); };
  if (accuracy.rounds_as_reference) return check_against_reference(accuracy.attention, compute);
  for_each_set([&](Operations& set) {
    CHECK(std::ranges::all_of(compute(set), [](float value) { return std::isfinite(value); }));
  });
}

}  // namespace troupe::testing
