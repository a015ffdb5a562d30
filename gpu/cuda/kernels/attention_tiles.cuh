#pragma once

// What both attention kernels do with a piece: the products on tensor cores, and between them a
// softmax that is corrected whenever a higher score turns up.

#include "gpu/cuda/kernels/attention.hpp"
#include "gpu/cuda/kernels/common.cuh"

namespace troupe::cuda {

inline constexpr int attention_warps = 4;
inline constexpr int attention_threads = attention_warps * warp_lanes;
/// The side of a matrix fragment.
inline constexpr int fragment_side = 16;
/// The peak of a row that has seen no key. It is finite, so that differences of peaks are numbers.
inline constexpr float no_peak = -3e38F;

/// Either the warps divide the rows and share the keys, or with `IsSplit`, the other way round.
/// A ring of `Stages` holds tiles of keys and tiles of values in turn.
template <int Dim, bool IsSplit, int Fragments, int WarpKeys, int Stages>
struct TileShape {
  static constexpr int dim = Dim;
  static constexpr bool is_split = IsSplit;
  static constexpr int fragments = Fragments;  // Of a warp's rows.
  static constexpr int warp_keys = WarpKeys;
  static constexpr int stages = Stages;
  static constexpr int rings = IsSplit ? attention_warps : 1;
  static constexpr int warp_rows = Fragments * fragment_side;
  static constexpr int rows = warp_rows * attention_warps / rings;
  static constexpr int keys = WarpKeys * rings;
  /// The extra chunk puts the eight rows of a matrix load in different banks.
  static constexpr int stride = Dim + chunk_values;

  using Row = std::uint16_t[stride];
  using Scores = float[Fragments][WarpKeys / 8][4];
  using Weights = std::uint32_t[Fragments][WarpKeys / fragment_side][4];

  struct alignas(16) Shared {
    Row ring[rings][Stages][WarpKeys];
    Row queries[rows];
    float units[rows];  // A row's true scores are this many times the computed ones.
  };

  static __device__ __forceinline__ int own_ring() { return IsSplit ? warp_index() : 0; }
  static __device__ __forceinline__ int first_row() {
    return IsSplit ? 0 : warp_index() * warp_rows;
  }
};

/// A lane's part of its warp's rows: two rows of each fragment, eight apart.
template <class Shape>
struct RunningRows {
  float sums[Shape::fragments][Shape::dim / 8][4];
  float peaks[Shape::fragments][2];
  float totals[Shape::fragments][2];
};

template <class Shape>
__device__ __forceinline__ int lane_row(int fragment, int half) {
  return Shape::first_row() + fragment * fragment_side + half * 8 + lane_index() / 4;
}

__device__ __forceinline__ int position_of(const KvLayer& cache, const AttentionPiece& piece,
                                           int row) {
  return piece.position + (piece.member + row) / cache.group;
}

/// Where a row begins in activations of `token_heads` heads, whose `token` has the first row.
__device__ __forceinline__ std::int64_t row_offset(const KvLayer& cache,
                                                   const AttentionPiece& piece, int row, int token,
                                                   int token_heads) {
  const int member = piece.member + row;
  const int head = static_cast<int>(blockIdx.x) * cache.group + member % cache.group;
  return (std::int64_t{token + member / cache.group} * token_heads + head) * cache.head_dim;
}

__device__ __forceinline__ std::int64_t output_offset(const KvLayer& cache,
                                                      const AttentionPiece& piece, int row) {
  return row_offset(cache, piece, row, piece.output, cache.kv_heads * cache.group);
}

__device__ __forceinline__ int first_tile_key(const AttentionPiece& piece) {
  return piece.begin / page_cells * page_cells;
}

/// Copies a piece's tiles into the ring. Each warp copies cells of one page, whose number it
/// fetches a step ahead. Cells outside the piece may hold anything, and become zeros.
template <class Shape>
class TileCopier {
 public:
  __device__ __forceinline__ TileCopier(const KvLayer& cache, const AttentionPiece& piece)
      : cache_(cache), piece_(piece), page_(page_at(0)) {}

  /// Steps come in order: tile `step / 2`, its keys and then its values.
  __device__ __forceinline__ void start(int step, typename Shape::Shared& shared) {
    const int key = key_at(step);
    if (key - warp_index() * warp_cells < piece_.end) {
      const int cell = lane_index() / row_chunks;
      const int column = lane_index() % row_chunks * chunk_values;
      const bool is_stored = column < cache_.stored_dim;
      const std::int64_t block =
          (std::int64_t{page_} * cache_.kv_heads + blockIdx.x) * 2 + step % 2;
      const std::uint16_t* from =
          cache_.data + (is_stored ? column : 0) +
          (block * page_cells + key % page_cells + cell) * cache_.stored_dim;
      auto* to = shared.ring[Shape::own_ring()][step % Shape::stages] + cell +
                 (Shape::is_split ? 0 : warp_index() * warp_cells);
      const unsigned count = is_stored ? piece_.end - piece_.begin : 0;
#pragma unroll
      for (int i = 0; i < warp_cells; i += warp_lanes / row_chunks) {
        const bool is_present = static_cast<unsigned>(key + cell + i - piece_.begin) < count;
        copy_async(&to[i][column], from + i * cache_.stored_dim, is_present);
      }
      page_ = page_at(step + 1);
    }
    commit_copies();
  }

 private:
  static constexpr int warp_cells = Shape::keys / attention_warps;
  static constexpr int row_chunks = Shape::dim / chunk_values;
  static_assert(page_cells % warp_cells == 0 && warp_lanes % row_chunks == 0);

  __device__ __forceinline__ int key_at(int step) const {
    return first_tile_key(piece_) + step / 2 * Shape::keys + warp_index() * warp_cells;
  }

  __device__ __forceinline__ int page_at(int step) const {
    const int key = key_at(step);
    return key < piece_.end ? __ldg(piece_.pages + key / page_cells) : 0;
  }

  const KvLayer& cache_;
  const AttentionPiece& piece_;
  int page_;
};

/// The power of two, 1 or more, that brings a magnitude below 2^15.
__device__ __forceinline__ float unit_for(float magnitude) {
  return __uint_as_float(__float_as_uint(fmaxf(magnitude * 0x1p-14F, 1)) & 0x7f800000);
}

/// Rounds the queries to F16, scaled so that the softmax takes powers of two. Rows and columns
/// that the piece lacks are zeros.
template <class Shape>
__device__ __forceinline__ void load_queries(const AttentionArgs& args, const AttentionPiece& piece,
                                             typename Shape::Shared& shared) {
  constexpr int row_lanes = 8;
  constexpr int pass_rows = attention_threads / row_lanes;
  constexpr int passes = Shape::rows / pass_rows;
  constexpr int pairs = Shape::dim / 2 / row_lanes;
  const KvLayer& cache = args.cache;
  const int first_row = static_cast<int>(threadIdx.x) / row_lanes;
  const int first_column = static_cast<int>(threadIdx.x) % row_lanes * 2;

  float2 loaded[passes][pairs];
#pragma unroll
  for (int pass = 0; pass < passes; ++pass) {
    const int row = first_row + pass * pass_rows;
    const std::int64_t offset =
        row_offset(cache, piece, row, piece.token, cache.kv_heads * (cache.group + 2));
#pragma unroll
    for (int i = 0; i < pairs; ++i) {
      const int column = first_column + i * 2 * row_lanes;
      loaded[pass][i] = row < piece.rows && column < cache.head_dim
                            ? __ldg(reinterpret_cast<const float2*>(args.qkv + offset + column))
                            : make_float2(0, 0);
    }
  }

  const float scale = args.score_scale * 1.44269504F;  // log2(e)
#pragma unroll
  for (int pass = 0; pass < passes; ++pass) {
    const int row = first_row + pass * pass_rows;
    float magnitude = 0;
#pragma unroll
    for (const float2 pair : loaded[pass]) {
      magnitude = fmaxf(magnitude, fmaxf(fabsf(pair.x), fabsf(pair.y)));
    }
#pragma unroll
    for (int distance = row_lanes / 2; distance > 0; distance /= 2) {
      magnitude = fmaxf(magnitude, __shfl_xor_sync(all_lanes, magnitude, distance));
    }
    const float unit = unit_for(magnitude * fabsf(scale));
    const float factor = __fdividef(scale, unit);
    if (first_column == 0) shared.units[row] = unit;
#pragma unroll
    for (int i = 0; i < pairs; ++i) {
      *reinterpret_cast<std::uint32_t*>(&shared.queries[row][first_column + i * 2 * row_lanes]) =
          pack_f16(loaded[pass][i].x * factor, loaded[pass][i].y * factor);
    }
  }
}

template <class Shape>
__device__ __forceinline__ void add_scores(const typename Shape::Row* queries,
                                           const typename Shape::Row* keys,
                                           typename Shape::Scores& scores) {
  const int lane = lane_index();
#pragma unroll
  for (int column = 0; column < Shape::dim; column += fragment_side) {
    std::uint32_t left[Shape::fragments][4];
#pragma unroll
    for (int f = 0; f < Shape::fragments; ++f) {
      load_matrices(left[f], &queries[f * fragment_side + lane % 16][column + lane / 16 * 8]);
    }
#pragma unroll
    for (int n = 0; n < Shape::warp_keys / fragment_side; ++n) {
      std::uint32_t right[4];
      load_matrices(right,
                    &keys[n * fragment_side + lane / 16 * 8 + lane % 8][column + (lane & 8)]);
#pragma unroll
      for (int f = 0; f < Shape::fragments; ++f) {
        mma_f16(scores[f][2 * n], left[f], right[0], right[1]);
        mma_f16(scores[f][2 * n + 1], left[f], right[2], right[3]);
      }
    }
  }
}

/// Hides the keys that come after a row's token, or before its window.
template <class Shape>
__device__ __forceinline__ void mask_scores(const AttentionArgs& args, const AttentionPiece& piece,
                                            int first_key, typename Shape::Scores& scores) {
  const float hidden = __uint_as_float(0xff800000);  // Minus infinity.
#pragma unroll
  for (int f = 0; f < Shape::fragments; ++f) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int first_age = position_of(args.cache, piece, lane_row<Shape>(f, half)) - first_key -
                            lane_index() % 4 * 2;
#pragma unroll
      for (int i = 0; i < Shape::warp_keys / 4; ++i) {
        const auto age = static_cast<unsigned>(first_age - i / 2 * 8 - i % 2);
        if (age >= static_cast<unsigned>(args.window)) scores[f][i / 2][2 * half + i % 2] = hidden;
      }
    }
  }
}

/// Turns scores into weights below each row's new peak, and scales down what came before.
template <class Shape>
__device__ __forceinline__ void weigh_scores(const typename Shape::Scores& scores,
                                             const float* units, RunningRows<Shape>& rows,
                                             typename Shape::Weights& weights) {
#pragma unroll
  for (int f = 0; f < Shape::fragments; ++f) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float peak = rows.peaks[f][half];
#pragma unroll
      for (const auto& four : scores[f]) {
        peak = fmaxf(peak, fmaxf(four[2 * half], four[2 * half + 1]));
      }
      peak = fmaxf(peak, __shfl_xor_sync(all_lanes, peak, 1));
      peak = fmaxf(peak, __shfl_xor_sync(all_lanes, peak, 2));
      // Subtracting first keeps the peak's own exponent at zero, however large the scores are.
      const float unit = units[lane_row<Shape>(f, half)];
      const float fade = power_of_two((rows.peaks[f][half] - peak) * unit);
      float total = rows.totals[f][half] * fade;
#pragma unroll
      for (int n = 0; n < Shape::warp_keys / 8; ++n) {
        const float first = power_of_two((scores[f][n][2 * half] - peak) * unit);
        const float second = power_of_two((scores[f][n][2 * half + 1] - peak) * unit);
        total += first + second;
        weights[f][n / 2][n % 2 * 2 + half] = pack_f16(first, second);
      }
#pragma unroll
      for (auto& four : rows.sums[f]) {
        four[2 * half] *= fade;
        four[2 * half + 1] *= fade;
      }
      rows.peaks[f][half] = peak;
      rows.totals[f][half] = total;
    }
  }
}

template <class Shape>
__device__ __forceinline__ void add_values(const typename Shape::Weights& weights,
                                           const typename Shape::Row* values,
                                           RunningRows<Shape>& rows) {
  const int lane = lane_index();
#pragma unroll
  for (int n = 0; n < Shape::warp_keys / fragment_side; ++n) {
#pragma unroll
    for (int d = 0; d < Shape::dim / fragment_side; ++d) {
      std::uint32_t right[4];
      load_matrices_transposed(
          right, &values[n * fragment_side + lane % 16][d * fragment_side + lane / 16 * 8]);
#pragma unroll
      for (int f = 0; f < Shape::fragments; ++f) {
        mma_f16(rows.sums[f][2 * d], weights[f][n], right[0], right[1]);
        mma_f16(rows.sums[f][2 * d + 1], weights[f][n], right[2], right[3]);
      }
    }
  }
}

/// Gives the tile of a step. Once all its readers have met here, they are done with the stage
/// before, which the next copy takes.
template <class Shape>
__device__ __forceinline__ const typename Shape::Row* await_tile(int step,
                                                                 TileCopier<Shape>& copier,
                                                                 typename Shape::Shared& shared) {
  wait_for_copies<Shape::stages - 2>();
  if constexpr (Shape::is_split) {
    __syncwarp();  // A warp has its own ring.
  } else {
    __syncthreads();  // The warps share one ring.
  }
  copier.start(step + Shape::stages - 1, shared);
  return shared.ring[Shape::own_ring()][step % Shape::stages];
}

/// Leaves each row's weighted sum of the values that this warp took, with its peak and its total
/// weight. No copy is under way afterwards.
template <class Shape>
__device__ __forceinline__ void attend_piece(const AttentionArgs& args, const AttentionPiece& piece,
                                             typename Shape::Shared& shared,
                                             RunningRows<Shape>& rows) {
  TileCopier<Shape> copier(args.cache, piece);
#pragma unroll
  for (int step = 0; step < Shape::stages - 1; ++step) copier.start(step, shared);
  load_queries<Shape>(args, piece, shared);
  if constexpr (Shape::is_split) __syncthreads();  // Every warp reads all queries.

  rows = {};
#pragma unroll
  for (auto& peaks : rows.peaks) peaks[0] = peaks[1] = no_peak;
  const int first_row = Shape::first_row();
  const int end_row = min(first_row + Shape::warp_rows, piece.rows);
  const int earliest = position_of(args.cache, piece, first_row);
  const int latest = end_row > first_row ? position_of(args.cache, piece, end_row - 1) : -1;

  int step = 0;
  for (int tile = first_tile_key(piece); tile < piece.end; tile += Shape::keys, step += 2) {
    const int first_key = tile + Shape::own_ring() * Shape::warp_keys;
    const int last_key = first_key + Shape::warp_keys - 1;
    // A prompt's warps seldom have a tile to skip, and no register to spare for the test.
    const bool is_seen =
        !Shape::is_split || (first_key <= latest && earliest - last_key < args.window);
    typename Shape::Weights weights{};
    const auto* keys = await_tile(step, copier, shared);
    if (is_seen) {
      typename Shape::Scores scores{};
      add_scores<Shape>(shared.queries + first_row, keys, scores);
      if (last_key > earliest || latest - first_key >= args.window) {
        mask_scores<Shape>(args, piece, first_key, scores);
      }
      weigh_scores(scores, shared.units, rows, weights);
    }
    const auto* values = await_tile(step + 1, copier, shared);
    if (is_seen) add_values(weights, values, rows);
  }

#pragma unroll
  for (auto& totals : rows.totals) {
#pragma unroll
    for (float& total : totals) {
      total += __shfl_xor_sync(all_lanes, total, 1);
      total += __shfl_xor_sync(all_lanes, total, 2);
    }
  }
}

}  // namespace troupe::cuda
