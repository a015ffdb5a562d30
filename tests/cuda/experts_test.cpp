// Experts on the device, against a mixture worked out on the host.

#include <catch2/catch.hpp>
#include <numeric>

#include "tests/cuda/product_support.hpp"

namespace troupe::testing {
namespace {

struct ExpertCase {
  ExpertShape shape;
  int width = 0;
  std::vector<ElementType> types;  // The gates, ups and downs take them in turn.
  Quant quant = Quant::none;
  ElementType router = ElementType::f32;
  bool has_ties = false;
  bool is_biased = false;
};

class ExpertRig {
 public:
  explicit ExpertRig(const ExpertCase& test, const cuda::ProductBounds& bounds = {})
      : test_(test), products_(context_, bounds) {
    const ExpertShape& shape = test.shape;
    std::vector<float> scores = random.normal(shape.count * test.width, 0.2F);
    // Every third expert then has the same score.
    for (int i = 3 * test.width; test.has_ties && i < std::ssize(scores); ++i) {
      scores[i] = scores[i - 3 * test.width];
    }
    router_ = {{make_tensor(test.router, shape.count, scores)}};
    experts_ = {shape, products_.load(router_, Quant::none)};
    std::size_t turn = 0;
    const auto add_part = [&](MatrixSource& source, int rows, int columns) {
      const ElementType type = test.types[turn++ % test.types.size()];
      source.weights.push_back(random_weights(random, type, rows, columns));
      if (test.is_biased)
        source.biases.push_back(random_weights(random, ElementType::f32, 1, rows));
    };
    for (int i = 0; i < shape.count; ++i) {
      add_part(ups_.emplace_back(MatrixSource{.gated = true}), shape.width, test.width);
      add_part(ups_.back(), shape.width, test.width);
      add_part(downs_.emplace_back(), test.width, shape.width);
      experts_.mlps.push_back(
          {products_.load(ups_.back(), test.quant), products_.load(downs_.back(), test.quant)});
    }
    products_.prepare(experts_);
  }

  std::vector<float> mix(const std::vector<float>& input, const std::vector<float>& start) {
    const int tokens = static_cast<int>(input.size()) / test_.width;
    const Banded in(context_.stream, tokens, input);
    const Banded sum(context_.stream, tokens, start);
    products_.mix_experts(experts_, Activation::silu, in.view(), sum.view());
    return sum.read();
  }

  void check(int tokens) {
    const std::vector<float> input = exact_inputs(random, tokens * test_.width);
    const std::vector<float> start = random.normal(tokens * test_.width);
    std::vector<float> expected = start;
    for (auto token = input.begin(); token != input.end(); token += test_.width) {
      add_expected({token, token + test_.width}, &expected[token - input.begin()]);
    }
    const bool is_exact =
        test_.types == std::vector{ElementType::f32} && test_.quant == Quant::none;
    CAPTURE(test_.shape.count, test_.shape.used, test_.types, test_.quant, tokens);
    // An inner value may round to the other neighbour than on the host.
    CHECK(worst_error(mix(input, start), expected) < (is_exact ? 2e-5 : 1e-2));
  }

  /// Whether a captured mixture is replayed for other inputs, with the bits of a plain run.
  bool replays(int tokens) {
    const std::vector<float> zeros(static_cast<std::size_t>(tokens) * test_.width);
    const std::vector<float> input = exact_inputs(random, tokens * test_.width);
    const std::vector<float> plain = mix(input, zeros);
    const Banded in(context_.stream, tokens, zeros);
    const Banded sum(context_.stream, tokens, zeros);
    products_.mix_experts(experts_, Activation::silu, in.view(), sum.view());
    context_.stream.submit_and_capture();
    context_.stream.upload(std::as_bytes(std::span(input)), in.view().data);
    products_.mix_experts(experts_, Activation::silu, in.view(), sum.view());
    return same_bits(sum.read(), plain) && context_.stream.counts().replays == 1;
  }

  Random random{1};

 private:
  void add_expected(const std::vector<float>& token, float* sum) const {
    const ExpertShape& shape = test_.shape;
    const auto scores = expected_product(router_, Quant::none, Activation::none, token);
    std::vector<int> ranked(shape.count);
    std::iota(ranked.begin(), ranked.end(), 0);
    std::ranges::stable_sort(ranked, std::greater(), [&](int expert) { return scores[expert]; });
    double total = 0;
    for (int place = 0; place < (shape.renormalized ? shape.used : shape.count); ++place) {
      total += std::exp(double{scores[ranked[place]]});
    }
    for (const int expert : std::span(ranked).first(shape.used)) {
      auto inner = expected_product(ups_[expert], test_.quant, Activation::silu, token);
      const ElementType type = downs_[expert].weights.front().type;
      for (float& value : inner) {
        if (type >= ElementType::bf16 || test_.quant != Quant::none) value = nearest_bf16(value);
      }
      const auto result = expected_product(downs_[expert], test_.quant, Activation::none, inner);
      const double share = std::exp(double{scores[expert]}) / total;
      for (int i = 0; i < test_.width; ++i) sum[i] += static_cast<float>(share * result[i]);
    }
  }

  ExpertCase test_;
  cuda::Context context_{test_limits};
  cuda::Products products_;
  MatrixSource router_;
  std::vector<MatrixSource> ups_;
  std::vector<MatrixSource> downs_;
  Experts experts_;
};

}  // namespace

TEST_CASE("experts in F32 are mixed exactly, with either softmax and with ties") {
  const ExpertShape shape = GENERATE(ExpertShape{1, 1, 5, false}, ExpertShape{8, 2, 33, true},
                                     ExpertShape{40, 8, 16, false}, ExpertShape{3, 3, 7, true});
  const bool has_ties = GENERATE(false, true);
  ExpertRig rig({shape, 21, {ElementType::f32}, Quant::none, ElementType::bf16, has_ties});
  for (const int tokens : {1, 2, 19}) rig.check(tokens);
}

TEST_CASE("the last of 512 experts can be chosen, and 513 are refused") {
  ExpertRig rig({{512, 70, 2, true}, 8, {ElementType::f32}});
  rig.check(9);
  CHECK_THAT(error_of([] { ExpertRig({{513, 1, 1, true}, 1, {ElementType::f32}}); }),
             Catch::Contains("513 experts") && Catch::Contains("512"));
}

TEST_CASE("experts may have any format, in tasks of every size") {
  using enum ElementType;
  const ExpertCase test =
      GENERATE(ExpertCase{{4, 2, 40, true}, 72, {bf16}}, ExpertCase{{4, 2, 13, false}, 21, {f16}},
               ExpertCase{{4, 2, 48, true}, 40, {bf16}, Quant::q8, f16},
               ExpertCase{{4, 2, 21, true}, 35, {f32}, Quant::q4},
               ExpertCase{{3, 2, 32, true}, 256, {q4_k, q4_k, q5_0}},
               ExpertCase{.shape = {4, 2, 32, true},
                          .width = 32,
                          .types = {q4_1, q4_1, f16, f32, iq4_nl},
                          .is_biased = true});
  ExpertRig rig(test);
  for (const int tokens : {1, 5, 15, 70}) rig.check(tokens);
}

TEST_CASE("experts take many tokens in several passes") {
  ExpertRig rig({{5, 2, 9, true}, 16, {ElementType::f32}}, {.wide_sums = 1000});
  rig.check(23);
}

TEST_CASE("a token that is not finite changes no bit of another token's experts") {
  const float bad = GENERATE(NAN, -NAN, INFINITY);
  ExpertRig rig({{5, 3, 16, true}, 32, {ElementType::bf16}});
  std::vector<float> input = exact_inputs(rig.random, 3 * 32);
  const std::vector<float> zeros(input.size());
  const std::vector<float> clean = rig.mix(input, zeros);
  input[40] = bad;
  const std::vector<float> spoiled = rig.mix(input, zeros);
  for (int i = 0; i < 3 * 32; ++i) {
    CAPTURE(i);
    REQUIRE((i / 32 == 1 ? !std::isfinite(spoiled[i]) : spoiled[i] == clean[i]));
  }
}

TEST_CASE("experts replay as a graph, whatever the tokens choose") {
  const int tokens = GENERATE(1, 20);
  CHECK(ExpertRig({{6, 2, 16, true}, 24, {ElementType::bf16}}).replays(tokens));
}

TEST_CASE("experts are right for a full step", "[.][large]") {
  ExpertRig rig(
      {{64, 4, 64, true}, 256, {ElementType::q4_k, ElementType::q4_k, ElementType::q8_0}});
  for (const int tokens : {1, 64, test_limits.max_tokens}) rig.check(tokens);
}

}  // namespace troupe::testing
