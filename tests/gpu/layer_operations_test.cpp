// The operations that only some families use, against the scalar reference.

#include <catch2/catch.hpp>
#include <cmath>

#include "tests/gpu/subjects.hpp"
#include "tests/gpu/support.hpp"

namespace troupe::testing {
namespace {

void compare_sets(double tolerance,
                  const std::function<std::vector<float>(Operations&, Random&)>& compute) {
  check_against_reference(tolerance, [&](Operations& set) {
    Random random(1);
    return compute(set, random);
  });
}

Tensor normal_tensor(Random& random, int rows, int columns) {
  const float deviation = rows == 1 ? 1 : 1 / std::sqrt(static_cast<float>(columns));
  return make_tensor(ElementType::f32, rows, random.normal(rows * columns, deviation));
}

Norm random_norm(Operations& set, Random& random, int width, bool centered) {
  return {set.load_vector(normal_tensor(random, 1, width)),
          centered ? set.load_vector(normal_tensor(random, 1, width)) : nullptr, 0.05F};
}

Experts random_experts(Operations& set, Random& random, const ExpertShape& shape,
                       const Tensor& router) {
  Experts experts{shape, set.load_matrix({{router}}, Quant::none)};
  for (int i = 0; i < shape.count; ++i) {
    const Tensor gate = normal_tensor(random, shape.width, router.columns);
    const Tensor up = normal_tensor(random, shape.width, router.columns);
    const Tensor down = normal_tensor(random, router.columns, shape.width);
    experts.mlps.push_back({set.load_matrix({.weights = {gate, up}, .gated = true}, Quant::none),
                            set.load_matrix({{down}}, Quant::none)});
  }
  set.prepare_experts(experts);
  return experts;
}

}  // namespace

TEST_CASE("activations match the reference, gated or not, for large and small inputs") {
  const Activation activation = GENERATE(Activation::silu, Activation::gelu);
  const bool gated = GENERATE(false, true);
  std::vector<float> input = {0, 1e-20F, -1e15F, 1e15F};
  for (int i = -300; i < 300; ++i) input.push_back(static_cast<float>(i) / 19);
  compare_sets(accuracy.floats, [&](Operations& set, Random& random) {
    MatrixSource source{.weights = {normal_tensor(random, 37, 1)}, .gated = gated};
    if (gated) source.weights.push_back(normal_tensor(random, 37, 1));
    Guarded in(set, static_cast<int>(input.size()), input);
    Guarded out(set, in.view().tokens, 37);
    set.project_activated(*set.load_matrix(source, Quant::none), activation, in.view(), out.view());
    return out.values();
  });
}

TEST_CASE("scaling, and adding a table's rows or a norm, match the reference") {
  const int width = GENERATE(1, 7, 64, 99, 4100);
  const bool centered = GENERATE(false, true);
  compare_sets(accuracy.floats, [&](Operations& set, Random& random) {
    const int tokens = width < 100 ? 20 : 2;
    Guarded in(set, tokens, random.normal(tokens * width));
    Guarded sum(set, tokens, width);
    const auto table = set.load_matrix({{normal_tensor(random, 35, width)}}, Quant::none);
    set.normalize(in.view(), random_norm(set, random, width, centered), sum.view());
    set.scale(in.view(), 3);
    set.embed_add(*table, random.tokens(tokens, 35), in.view());
    set.normalize_add(in.view(), random_norm(set, random, width, centered), sum.view());
    in.values();
    return sum.values();
  });
}

TEST_CASE("partial and interleaved rotation, and norms of heads, match the reference") {
  const int dims = GENERATE(0, 2, 18, 38);
  const bool interleaved = GENERATE(false, true);
  const bool normed = GENERATE(false, true);
  constexpr HeadShape heads{4, 2, 38};
  compare_sets(accuracy.floats, [&](Operations& set, Random& random) {
    const std::vector<PageId> pages = {1, 0};
    const TokenRun run{0, 20, 3, pages};
    HeadNorms norms;
    if (normed) norms = {random_norm(set, random, 38, false), random_norm(set, random, 38, false)};
    Guarded qkv(set, 20, random.normal(20 * heads.qkv_width()));
    set.rotate_and_store(qkv.view(), norms, {random.normal(20 * dims), dims, interleaved},
                         {&run, 1}, *set.make_cache({1, heads, 2}), 0);
    return qkv.values();
  });
}

TEST_CASE("experts match the reference, also when the router's scores tie") {
  const ExpertShape shape = GENERATE(ExpertShape{1, 1, 5, false}, ExpertShape{8, 2, 33, true},
                                     ExpertShape{40, 8, 16, false}, ExpertShape{3, 3, 7, true});
  const int tokens = GENERATE(1, 30);
  const bool ties = GENERATE(false, true);
  compare_sets(accuracy.experts, [&](Operations& set, Random& random) {
    const Tensor router =
        make_tensor(ElementType::f32, shape.count, random.normal(shape.count * 21, 0.3F));
    const Tensor zeros =
        make_tensor(ElementType::f32, shape.count, std::vector<float>(shape.count * 21));
    Guarded in(set, tokens, random.normal(tokens * 21));
    Guarded sum(set, tokens, random.normal(tokens * 21));
    set.mix_experts(random_experts(set, random, shape, ties ? zeros : router), Activation::silu,
                    in.view(), sum.view());
    return sum.values();
  });
}

TEST_CASE("gathering copies the picked tokens") {
  const int width = GENERATE(3, 64, 1028);
  compare_sets(accuracy.floats, [&](Operations& set, Random& random) {
    Guarded in(set, 5, random.normal(5 * width));
    Guarded out(set, 4, width);
    set.gather(in.view(), std::array{4, 0, 4, 2}, out.view());
    return out.values();
  });
}

TEST_CASE("a token that is not finite spoils no other token's experts") {
  const float bad = GENERATE(NAN, INFINITY);
  for_each_set([&](Operations& set) {
    Random random(2);
    const Experts experts =
        random_experts(set, random, {4, 4, 9, true}, normal_tensor(random, 4, 8));
    std::vector<float> input = random.normal(3 * 8);
    input[11] = bad;
    Guarded in(set, 3, input);
    Guarded sum(set, 3, std::vector<float>(input.size()));
    set.mix_experts(experts, Activation::silu, in.view(), sum.view());
    const std::vector<float> out = sum.values();
    for (int i = 0; i < 24; ++i) CHECK(std::isfinite(out[i]) == (i / 8 != 1));
  });
}

}  // namespace troupe::testing
