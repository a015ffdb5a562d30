#include "gpu/operation_check.hpp"

#include <algorithm>
#include <cmath>

#include "gpu/model/groups.hpp"

namespace troupe {
namespace {

/// Irregular values between -1 and 1.
std::vector<float> pattern(int count, int seed) {
  std::vector<float> values(count);
  for (int i = 0; i < count; ++i) values[i] = static_cast<float>(std::sin(seed + 0.7 * i * i));
  return values;
}

Tensor pattern_tensor(ElementType type, int rows, int columns, int seed) {
  return make_tensor(type, rows, pattern(rows * columns, seed));
}

Activations first_token(Activations all) {
  return {all.data, 1, all.width};
}

class TrialRun {
 public:
  TrialRun(Operations& set, const Trial& trial) : set_(set), trial_(trial), tokens_(trial.tokens) {}

  std::vector<TrialResult> run() {
    try_normalize();
    try_handover();
    try_attention(false);
    try_attention(true);
    for (const ElementType type : float_types) try_products(type);
    for (const ElementType type : quantized_types) try_quantized(type);
    try_experts();
    return std::move(results_);
  }

 private:
  static constexpr int width = 43;
  static constexpr int rows = 19;

  Buffer vector(int count, int seed) {
    return set_.load_vector(pattern_tensor(ElementType::f32, 1, count, seed));
  }

  Activations values(int tokens, int columns, int seed) {
    return {buffers_.emplace_back(vector(tokens * columns, seed)).get(), tokens, columns};
  }

  void keep(std::string_view operation, Activations out) {
    std::vector<float> copy(static_cast<std::size_t>(out.tokens) * out.width);
    set_.read(out.data, std::as_writable_bytes(std::span(copy)));
    results_.push_back({operation, std::move(copy)});
  }

  void try_products(ElementType type) {
    const Tensor gate = pattern_tensor(type, rows, width, 2);
    const Tensor up = pattern_tensor(type, rows, width, 3);
    const auto plain = set_.load_matrix({{gate}, {pattern_tensor(type, 1, rows, 4)}}, trial_.quant);
    const auto gated = set_.load_matrix({.weights = {gate, up}, .gated = true}, trial_.quant);
    const Activations in = values(tokens_, width, 1);
    const Activations out = values(tokens_, rows, 0);
    set_.project(*gated, in, out);
    set_.project_add(*plain, in, out);
    set_.project_add(*plain, first_token(in), first_token(out));
    keep("matrix product", out);

    const TokenId id = rows - 1;
    set_.embed(*plain, {&id, 1}, first_token(in));
    set_.embed_add(*plain, {&id, 1}, first_token(in));
    keep("embedding", first_token(in));
  }

  /// Several tokens and a single one take different paths.
  void try_quantized(ElementType type) {
    constexpr int columns = 256;
    const auto matrix = set_.load_matrix({{arbitrary_blocks(type, rows, columns, 1)}}, Quant::none);
    const Activations in = values(tokens_, columns, 9);
    const Activations out = values(tokens_, rows, 0);
    set_.project(*matrix, in, out);
    set_.project_add(*matrix, first_token(in), first_token(out));
    keep("quantised matrix product", out);
  }

  void try_normalize() {
    const Activations in = values(1, width, 5);
    const Activations out = values(1, width, 0);
    const Buffer weight = vector(width, 6);
    set_.normalize(in, {.weight = weight, .epsilon = 0.1F}, out);
    set_.scale(out, 3);
    set_.normalize_add(in, {weight, vector(width, 9), 0.1F}, out);
    keep("normalisation", out);
  }

  /// A norm and a product each leave their result in the form that the next product reads.
  void try_handover() {
    constexpr int columns = 64;
    const Tensor square = pattern_tensor(ElementType::bf16, columns, columns, 18);
    const auto matrix = set_.load_matrix({{square}}, Quant::none);
    Activations normed = values(tokens_, columns, 0);
    Activations inner = values(tokens_, columns, 0);
    normed.feeds = inner.feeds = matrix.get();
    const Activations out = values(tokens_, columns, 19);
    set_.normalize(out, {.weight = vector(columns, 20), .epsilon = 10}, normed);
    set_.project_activated(*matrix, Activation::silu, normed, inner);
    set_.project_add(*matrix, inner, out);
    keep("rounded inputs", out);
  }

  /// With an interleaved rotation of a part of each head, it also has a window and norms.
  void try_attention(bool interleaved) {
    constexpr int page_count = 9;  // More than a tile of any set.
    constexpr int length = (page_count - 1) * page_tokens + 3;
    const HeadShape& heads = trial_.heads;
    std::vector<PageId> pages;
    for (PageId page = page_count - 1; page >= 0; --page) pages.push_back(page);
    const auto cache = set_.make_cache({1, heads, page_count, trial_.kv_type});
    const Activations qkv = values(length, heads.qkv_width(), 7);
    const TokenRun all{0, length, 0, pages};
    const int dims = interleaved ? std::max(heads.head_dim - 4, 0) : heads.head_dim;
    const Norm norm{.weight = interleaved ? vector(heads.head_dim, 21) : nullptr, .epsilon = 0.5F};
    set_.rotate_and_store(qkv, {norm, norm}, {pattern(length * dims, 8), dims, interleaved},
                          {&all, 1}, *cache, 0);
    const TokenRun last{length - tokens_, tokens_, length - tokens_, pages};
    const Activations out = values(tokens_, heads.query_width(), 0);
    set_.attend(qkv, {&last, 1}, *cache, 0, {0.25F, interleaved ? 3 : 0}, out);
    keep("attention", out);
  }

  /// In floats, where a last bit cannot grow to a step of quantisation between two products.
  void try_experts() {
    const auto tensor = [](int count, int columns, int seed) {
      return pattern_tensor(ElementType::f32, count, columns, seed);
    };
    const auto load = [&](const MatrixSource& source) {
      return set_.load_matrix(source, Quant::none);
    };
    Experts experts{.shape = {.count = 3, .used = 2, .width = rows},
                    .router = load({{tensor(3, width, 10)}})};
    for (int i = 0; i < 3; ++i) {
      const Tensor up = tensor(rows, width, 11 + i);
      experts.mlps.push_back({load({{up, up}, {}, true}), load({{tensor(width, rows, 14 + i)}})});
    }
    set_.prepare_experts(experts);
    const Activations in = values(tokens_, width, 17);
    const Activations out = values(tokens_, width, 0);
    set_.scale(in, 0.3F);
    set_.mix_experts(experts, Activation::gelu, in, out);
    keep("experts", out);

    const auto ungated = load({{tensor(rows, width, 11)}});
    const Activations inner = values(tokens_, rows, 0);
    set_.project_activated(*ungated, Activation::gelu, in, inner);
    keep("activation", inner);
  }

  Operations& set_;
  Trial trial_;
  int tokens_;
  std::vector<Buffer> buffers_;
  std::vector<TrialResult> results_;
};

}  // namespace

std::vector<TrialResult> run_trial(Operations& operations, const Trial& trial) {
  return TrialRun(operations, trial).run();
}

std::optional<std::string_view> find_mismatch(const std::vector<TrialResult>& actual,
                                              const std::vector<TrialResult>& expected,
                                              Tolerance tolerance) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    float largest = 0;
    for (const float value : expected[i].values) largest = std::max(largest, std::abs(value));
    const auto is_close = [&](float value, float right) {
      return std::abs(value - right) <=
             tolerance.of_value * (1 + std::abs(right)) + tolerance.of_largest * largest;
    };
    if (!std::ranges::equal(actual[i].values, expected[i].values, is_close)) {
      return expected[i].operation;
    }
  }
  return std::nullopt;
}

}  // namespace troupe
