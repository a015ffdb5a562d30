#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "gpu/cpu/operation_sets.hpp"
#include "gpu/model/groups.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace troupe::cpu {
namespace {

// Sizes with a remainder for every tile, block and vector.
constexpr int tokens = 7;
constexpr int width = 43;
constexpr int rows = 19;
constexpr HeadShape heads{.query_heads = 3, .kv_heads = 1, .head_dim = 18};

struct Result {
  std::string_view operation;
  std::vector<float> values;
};

/// Irregular values between -1 and 1.
std::vector<float> pattern(int count, int seed) {
  std::vector<float> values(count);
  for (int i = 0; i < count; ++i) values[i] = static_cast<float>(std::sin(seed + 0.7 * i * i));
  return values;
}

void try_products(Operations& operations, Quant quant, std::vector<Result>& results) {
  std::vector<float> in = pattern(tokens * width, 1);
  for (const ElementType type : {ElementType::f32, ElementType::f16, ElementType::bf16}) {
    const Tensor gate = make_tensor(type, rows, pattern(rows * width, 2));
    const Tensor up = make_tensor(type, rows, pattern(rows * width, 3));
    const Tensor bias = make_tensor(type, 1, pattern(rows, 4));
    const auto plain = operations.load_matrix({{gate}, {bias}}, quant);
    const auto gated = operations.load_matrix({.weights = {gate, up}, .gated = true}, quant);

    std::vector<float> out(tokens * rows);
    operations.project(*gated, {in.data(), tokens, width}, {out.data(), tokens, rows});
    operations.project_add(*plain, {in.data(), tokens, width}, {out.data(), tokens, rows});
    operations.project_add(*plain, {in.data(), 1, width}, {out.data(), 1, rows});
    results.push_back({"matrix product", out});

    out.resize(width);
    const TokenId id = rows - 1;
    operations.embed(*plain, {&id, 1}, {out.data(), 1, width});
    operations.embed_add(*plain, {&id, 1}, {out.data(), 1, width});
    results.push_back({"embedding", out});
  }
}

/// Several tokens and a single one take different paths.
void try_quantized_types(Operations& operations, std::vector<Result>& results) {
  constexpr int columns = 256;
  std::vector<float> in = pattern(tokens * columns, 9);
  for (const ElementType type : quantized_types) {
    const auto matrix =
        operations.load_matrix({{arbitrary_blocks(type, rows, columns, 1)}}, Quant::none);
    std::vector<float> out(std::size_t{tokens} * rows);
    operations.project(*matrix, {in.data(), tokens, columns}, {out.data(), tokens, rows});
    operations.project_add(*matrix, {in.data(), 1, columns}, {out.data(), 1, rows});
    results.push_back({"quantised matrix product", out});
  }
}

Buffer pattern_vector(Operations& operations, int count, int seed) {
  return operations.load_vector(make_tensor(ElementType::f32, 1, pattern(count, seed)));
}

Result try_normalize(Operations& operations) {
  std::vector<float> in = pattern(width, 5);
  std::vector<float> out(width);
  const Buffer weight = pattern_vector(operations, width, 6);
  const Norm centered{weight, pattern_vector(operations, width, 9), 0.1F};
  operations.normalize({in.data(), 1, width}, {.weight = weight, .epsilon = 0.1F},
                       {out.data(), 1, width});
  operations.scale({out.data(), 1, width}, 3);
  operations.normalize_add({in.data(), 1, width}, centered, {out.data(), 1, width});
  return {"normalisation", out};
}

/// With an interleaved rotation of a part of each head, it also has a window.
Result try_attention(Operations& operations, bool interleaved) {
  const int length = tile_positions + 3;
  std::vector<PageId> pages;
  for (PageId page = tile_pages; page >= 0; --page) pages.push_back(page);
  const auto cache = operations.make_cache({1, heads, tile_pages + 1});
  std::vector<float> values = pattern(length * heads.qkv_width(), 7);
  const Activations qkv{values.data(), length, heads.qkv_width()};
  const TokenRun all{0, length, 0, pages};
  const int dims = interleaved ? heads.head_dim - 4 : heads.head_dim;
  operations.rotate_and_store(qkv, {}, {pattern(length * dims, 8), dims, interleaved}, {&all, 1},
                              *cache, 0);
  const TokenRun last{length - tokens, tokens, length - tokens, pages};
  std::vector<float> out(std::size_t{tokens} * heads.query_width());
  operations.attend(qkv, {&last, 1}, *cache, 0, {0.25F, interleaved ? 3 : 0},
                    {out.data(), tokens, heads.query_width()});
  return {"attention", out};
}

/// In floats, where a last bit cannot grow to a step of quantisation between two products.
Result try_experts(Operations& operations) {
  const auto tensor = [](int count, int columns, int seed) {
    return make_tensor(ElementType::f32, count, pattern(count * columns, seed));
  };
  const auto load = [&](const MatrixSource& source) {
    return operations.load_matrix(source, Quant::none);
  };
  Experts experts{.shape = {.count = 3, .used = 2, .width = rows},
                  .router = load({{tensor(3, width, 10)}})};
  for (int i = 0; i < 3; ++i) {
    const Tensor up = tensor(rows, width, 11 + i);
    experts.mlps.push_back({load(i == 0 ? MatrixSource{{up}} : MatrixSource{{up, up}, {}, true}),
                            load({{tensor(width, rows, 14 + i)}})});
  }
  std::vector<float> in = pattern(tokens * width, 17);
  std::vector<float> out(in.size());
  operations.scale({in.data(), tokens, width}, 0.3F);
  operations.mix_experts(experts, Activation::gelu, {in.data(), tokens, width},
                         {out.data(), tokens, width});
  return {"experts", out};
}

std::vector<Result> try_all(Operations& operations, Quant quant) {
  std::vector<Result> results = {try_normalize(operations), try_attention(operations, false),
                                 try_attention(operations, true)};
  try_products(operations, quant, results);
  try_quantized_types(operations, results);
  results.push_back(try_experts(operations));
  return results;
}

std::optional<std::string_view> find_mismatch(const std::vector<Result>& actual,
                                              const std::vector<Result>& expected) {
  const auto is_close = [](float value, float right) {  // False for NaN.
    return std::abs(value - right) <= 2e-4F * (1 + std::abs(right));
  };
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (!std::ranges::equal(actual[i].values, expected[i].values, is_close)) {
      return expected[i].operation;
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<const Kernels*> supported_kernels() {
#if defined(__x86_64__)
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  if (has_f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return {&avx2::kernels, &portable::kernels};
  }
#endif
  return {&portable::kernels};
}

std::unique_ptr<Operations> choose_operations(std::span<const Kernels* const> candidates,
                                              Quant quant, ThreadPool& pool,
                                              std::vector<std::string>& warnings) {
  const std::vector<Result> expected = try_all(*make_reference_operations(), quant);
  for (const Kernels* kernels : candidates) {
    const auto actual = try_all(*make_vector_operations(*kernels, pool), quant);
    const auto mismatch = find_mismatch(actual, expected);
    if (!mismatch) return make_vector_operations(*kernels, pool);
    warnings.push_back(fmt::format(
        "the {} kernels failed their start-up check ({}), so slower ones are used; please report "
        "this, with the processor's name",
        kernels->name, *mismatch));
  }
  return make_reference_operations();
}

}  // namespace troupe::cpu
