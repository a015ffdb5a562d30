#include "gpu/capacity.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "gpu/operations.hpp"

namespace troupe {
namespace {

// The prefix cache fills any pool in time, so the default is modest even on a large machine.
constexpr std::int64_t default_pool_bytes = std::int64_t{2} << 30;
constexpr std::int64_t default_pool_tokens = 65536;

std::int64_t default_tokens(int max_positions, std::int64_t token_bytes, std::int64_t free_bytes) {
  const std::int64_t modest = std::min(default_pool_tokens, default_pool_bytes / token_bytes);
  const std::int64_t affordable = std::max(free_bytes / 2 / token_bytes, min_pool_tokens);
  return std::min(std::max<std::int64_t>(modest, max_positions), affordable);
}

}  // namespace

std::int64_t kv_bytes_per_token(const ModelConfig& config, KvType type) {
  const std::int64_t dim = config.heads.head_dim;
  constexpr std::int64_t scale_bytes = sizeof(float);
  const std::int64_t head_bytes = type == KvType::q8 ? dim + scale_bytes : 2 * dim;
  return 2 * head_bytes * config.layer_count * config.heads.kv_heads;
}

int choose_max_positions(const ModelConfig& config, const BackendOptions& options) {
  if (options.max_model_len > config.max_positions) {
    throw std::runtime_error(fmt::format(
        "--max-model-len {} is above the model's context of {} tokens; use {} or less, or "
        "extend the context with --rope-scaling",
        options.max_model_len, config.max_positions, config.max_positions));
  }
  return options.max_model_len > 0 ? options.max_model_len : config.max_positions;
}

Capacity choose_capacity(const ModelConfig& config, const BackendOptions& options,
                         std::int64_t free_bytes, std::vector<std::string>& warnings) {
  const int max_positions = choose_max_positions(config, options);
  const std::int64_t token_bytes = kv_bytes_per_token(config, options.kv_type);
  std::int64_t tokens = options.kv_cache_tokens;
  if (tokens > free_bytes / token_bytes) {
    throw std::runtime_error(fmt::format(
        "--kv-cache-tokens {} needs {:.0f} MiB, but {} MiB of memory is free; use {} or less",
        tokens, static_cast<double>(tokens) * static_cast<double>(token_bytes) / (1 << 20),
        free_bytes >> 20, free_bytes / token_bytes));
  }
  if (tokens <= 0) {
    tokens = default_tokens(max_positions, token_bytes, free_bytes);
    if (tokens < max_positions) {
      warnings.push_back(fmt::format(
          "half of the free memory holds a KV cache of {} tokens, less than the context of {}, so "
          "longer requests will be refused; --kv-cache-tokens sets its size",
          tokens, max_positions));
    }
  }
  return {
      .vocab_size = config.vocab_size,
      .page_tokens = page_tokens,
      .page_count = static_cast<int>((tokens + page_tokens - 1) / page_tokens),
      .max_positions = max_positions,
      .max_step_tokens = options.max_step_tokens > 0 ? options.max_step_tokens : max_step_tokens};
}

}  // namespace troupe
