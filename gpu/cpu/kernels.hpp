#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/cpu/q8.hpp"

// The single-threaded inner loops of the vector operations, and the layouts that they read. In each
// of them an output is one chain of operations in a fixed order, whatever is computed beside it.

namespace troupe {
struct Scheme;
}

namespace troupe::cpu {

/// A panel is this many rows of a matrix, interleaved column by column, so that a vector holds
/// running sums of different outputs and no sum crosses lanes. F32 and F16 keep the rows in order.
inline constexpr int panel_rows = 16;

/// Where a panel keeps a row's BF16 value: rows r and r + 8 share a word, so that one shift and one
/// mask widen all sixteen.
[[gnu::always_inline]] constexpr int bf16_slot(int row) {
  return row % 8 * 2 + row / 8;
}

// A quad is the four values of a block that share a 32-bit word.
inline constexpr int q8_quads = q8_block / 4;

/// Each set of kernels has one order, for weights and inputs alike.
enum class QuadOrder {
  interleaved,  // Values i, i + 8, i + 16 and i + 24, so that a 16-bit sum stays in one half.
  consecutive,  // For dot-product instructions, so that a 32-bit sum does.
};

/// Where a block's quads keep one of its values.
[[gnu::always_inline]] constexpr int quad_byte(QuadOrder order, int index) {
  return order == QuadOrder::consecutive ? index : index % q8_quads * 4 + index / q8_quads;
}

/// 32 columns of a panel.
struct Q8Weights {
  std::uint32_t quads[q8_quads][panel_rows];  // Each byte is its value plus 128.
  std::uint16_t scales[panel_rows];           // BF16, by `bf16_slot`.
};

/// 32 columns of a token. With consecutive quads the two sums have 32 bits instead: `offsets` is
/// -128 times the sum of the block, and `negated_sums` the same of its first half.
struct Q8Inputs {
  std::uint32_t quads[q8_quads];
  std::uint32_t negated_sums;  // Of each half, in 16 bits.
  std::uint32_t offsets;       // 128 times those: cancels the weights' 128.
  float scale;
  float total;  // Of the values that the block stands for.
};

/// One or two panels times some tokens: out[token * out_stride + panel * panel_rows + row].
///
/// A few tokens wait for memory, so they read both panels side by side: a core fetches two streams
/// about half as fast again as one.
struct Product {
  const void* panels[2];
  int panel_count;
  const void* inputs;  // Floats as [tokens][depth], or the tiles of `quantize_inputs` in a row.
  int depth;           // In floats, or in Q8 blocks.
  int tokens;
  float* out;
  int out_stride;
};

struct ProductKernels {
  int tile_tokens;  // Of quantised inputs. The last tile of a product may have fewer.
  QuadOrder quad_order;
  void (*multiply_f32)(const Product&);
  void (*multiply_f16)(const Product&);
  void (*multiply_bf16)(const Product&);
  void (*multiply_q8)(const Product&);
  /// With a panel of group_layout.hpp.
  void (*multiply_groups)(const Scheme&, const Product&);
  /// Both pad the last block with zeros. The first turns [tokens][count] into a tile, which is
  /// [blocks][tokens].
  void (*quantize_inputs)(const float* values, int count, int tokens, Q8Inputs* out);
  void (*quantize_weights)(const float* values, int count, int row, Q8Weights* panel);
};

/// Attention takes a softmax over each tile of positions, and merges the tiles in order. Tiles
/// begin at fixed positions, so any thread may compute one, for a prompt or for a decoded token.
inline constexpr int tile_pages = 8;
inline constexpr int tile_positions = tile_pages * panel_rows;

/// Enough queries to repay fetching a tile, and few enough for their scores to stay in L1.
inline constexpr int attention_rows = 48;

/// A block is one page of one KV head: its keys as a panel [head_dim][16 positions], then its
/// values as panels [padded_dim / 16][16 positions][16]. They are F16; or int8, followed by a float
/// scale for each key and then one for each value. A short tile repeats its last block.
struct KvTile {
  const std::byte* blocks[tile_pages];
  const std::byte* next_blocks[tile_pages];  // Only prefetched.
  int head_dim;
  int padded_dim;
  bool is_q8;
};

/// A row's total is `padded_dim` weighted values, then the largest score, then the weights' sum,
/// then padding that keeps vectors aligned. It starts as zeros, with a score of minus infinity.
inline constexpr int total_extra = panel_rows;

struct AttentionKernels {
  /// Merges a tile into `totals`. `queries` is [rows][head_dim], scaled so that a weight is
  /// 2^score. Row r sees the tile's first `key_counts[r]` positions: at least one, and no fewer
  /// than the row before. Of those, a window gives the first `skip_counts[r]` no weight; they must
  /// be fewer, and hold the sequence's own values.
  void (*attend_tile)(const KvTile& tile, const float* queries, const int* key_counts,
                      const int* skip_counts, int rows, float* totals);
  /// With the totals of one tile alone, this gives what `attend_tile` would have.
  void (*merge)(const float* partials, int rows, int padded_dim, float* totals);
};

/// Sources of 16-bit values need not be aligned.
struct RowKernels {
  void (*widen_f16)(const void* in, int count, float* out);
  void (*widen_bf16)(const void* in, int count, float* out);
  void (*narrow_f16)(const float* in, int count, std::uint16_t* out);
  void (*add)(const float* in, int count, float* sum);
  void (*scale)(const float* in, float factor, int count, float* out);
  /// activation(gates) * ups. Without `ups`, the activation alone.
  void (*gate_silu)(const float* gates, const float* ups, int count, float* out);
  void (*gate_gelu)(const float* gates, const float* ups, int count, float* out);
  void (*subtract_mean)(const float* in, int count, float* out);
  void (*normalize)(const float* in, const float* weight, float epsilon, int count, float* out);
  void (*rotate)(const float* rotation, int dims, float* head);
  void (*rotate_interleaved)(const float* rotation, int dims, float* head);
};

struct Kernels {
  const char* name;
  const ProductKernels& products;
  const AttentionKernels& attention;
  const RowKernels& rows;
};

// kernels/ is compiled for each of these that the processor's family has. On Arm, the first is
// NEON.
namespace portable {
extern const Kernels kernels;
}
namespace avx2 {
extern const Kernels kernels;
}
namespace avx_vnni {
extern const Kernels kernels;
}
namespace avx512_vnni {
extern const Kernels kernels;
}
namespace neon_dot {
extern const Kernels kernels;
}

}  // namespace troupe::cpu
