#pragma once

#include <cstdint>

#include "gpu/cuda/kernel.hpp"

namespace troupe::cuda {

inline constexpr int page_cells = 16;
/// The F16 numbers in 16 bytes.
inline constexpr int chunk_values = 8;

/// One layer of the cache, in F16: [page][KV head][keys, then values][cell][stored_dim].
struct KvLayer {
  std::uint16_t* data = nullptr;
  int kv_heads = 0;
  int group = 0;  // The query heads of each.
  int head_dim = 0;
  int stored_dim = 0;  // Whole chunks; zeros follow the head.
};

/// Where a token's keys and values go.
struct alignas(8) KvCell {
  int page = -1;  // Negative for a token that is in no run.
  int index = 0;
};

struct KvStoreArgs {
  KvLayer cache;
  float* qkv = nullptr;
  const KvCell* cells = nullptr;
  const float* rotations = nullptr;
  const float* query_weight = nullptr;  // Null without norms.
  const float* key_weight = nullptr;
  float query_epsilon = 0;
  float key_epsilon = 0;
  int rotated_dims = 0;
  int head_lanes = 0;  // A power of two, with a lane for each chunk of a head.
  bool interleaved = false;
  bool is_aligned = false;  // Heads, their rotated halves and the weights lie on 16 bytes.
};

/// Block (x, y) takes token x, and the y-th run of its query heads and KV heads.
Kernel<KvStoreArgs> kv_store_kernel();

}  // namespace troupe::cuda
