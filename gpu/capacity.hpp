#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gpu/load_backend.hpp"
#include "gpu/model/config.hpp"

namespace troupe {

inline constexpr int max_step_tokens = 1024;
inline constexpr std::int64_t min_pool_tokens = 256;

std::int64_t kv_bytes_per_token(const ModelConfig& config, KvType type = KvType::f16);

/// The context length. Throws std::runtime_error when the option is above the model's own.
int choose_max_positions(const ModelConfig& config, const BackendOptions& options);

/// Sizes the KV pool. `free_bytes` is what the weights left. Warns when the default pool holds less
/// than one context, and throws std::runtime_error when a pool that was asked for cannot fit.
Capacity choose_capacity(const ModelConfig& config, const BackendOptions& options,
                         std::int64_t free_bytes, std::vector<std::string>& warnings);

}  // namespace troupe
