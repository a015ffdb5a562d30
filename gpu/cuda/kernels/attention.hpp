#pragma once

#include <cstdint>

#include "gpu/cuda/kernel.hpp"
#include "gpu/cuda/kernels/kv_store.hpp"

// For one KV head, a run's queries are the rows of a matrix: each token's whole group in turn.

namespace troupe::cuda {

// What the split kernel takes at a time.
inline constexpr int split_rows = 16;
inline constexpr int split_keys = 64;

/// Some rows of a run against a range of its keys. It serves every KV head.
struct alignas(16) AttentionPiece {
  const std::int32_t* pages = nullptr;
  // Of the first row.
  int token = 0;
  int output = 0;
  int position = 0;
  int member = 0;  // Its head within the group.

  int rows = 0;
  // The positions of the keys. Where a part follows, `end` is a whole number of `split_keys` past
  // the start of the page of `begin`.
  int begin = 0;
  int end = 0;
  // Where several pieces divide the keys of these rows, each leaves its result in a slot.
  int part = 0;
  int parts = 1;
  int first_slot = 0;
};

/// What one block of the split kernel does. The first piece is in place, which saves the wait for
/// one load.
struct AttentionShare {
  AttentionPiece first;
  const AttentionPiece* others = nullptr;
  int count = 0;
};

struct AttentionArgs {
  KvLayer cache;
  const float* qkv = nullptr;
  Values out;
  float score_scale = 0;
  int window = 0;  // Positive.
};

struct PromptAttentionArgs {
  AttentionArgs common;
  const AttentionPiece* pieces = nullptr;
};

struct SplitAttentionArgs {
  AttentionArgs common;
  const AttentionShare* shares = nullptr;
  float* partials = nullptr;  // [slot][KV head][slot_floats]
  int* arrivals = nullptr;    // [slot][KV head], zero between launches.
};

/// Block (x, y) takes KV head x, and piece or share y.
struct AttentionKernels {
  Kernel<PromptAttentionArgs> prompt;
  Kernel<SplitAttentionArgs> split;
  int prompt_rows = 0;
  int slot_floats = 0;
};

AttentionKernels attention_kernels(int head_dim);

}  // namespace troupe::cuda
