// Paged causal attention: one kernel for many rows, and one that divides the keys of a few.

#include "gpu/cuda/kernels/attention.hpp"
#include "gpu/cuda/kernels/attention_tiles.cuh"

namespace troupe::cuda {
namespace {

// Two fragments of rows halve the loads from shared memory for each product, but the sums of the
// largest heads leave no registers for them.
template <int Dim>
using PromptShape = TileShape<Dim, false, Dim <= 128 ? 2 : 1, Dim <= 128 ? 64 : 32, 2>;

// A block keeps 24 to 48 kB on their way from memory.
template <int Dim>
using SplitShape = TileShape<Dim, true, 1, split_keys / attention_warps, Dim <= 128 ? 4 : 2>;

template <int Dim>
__global__ void __launch_bounds__(attention_threads) attend_prompts(PromptAttentionArgs args) {
  using Shape = PromptShape<Dim>;
  const KvLayer& cache = args.common.cache;
  RunningRows<Shape> rows;
  attend_piece(args.common, AttentionPiece(args.pieces[blockIdx.y]),
               shared_memory<typename Shape::Shared>(), rows);
  // Read again, since the loop has no registers to keep it in.
  const AttentionPiece piece = args.pieces[blockIdx.y];
#pragma unroll
  for (int f = 0; f < Shape::fragments; ++f) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = lane_row<Shape>(f, half);
      if (row >= piece.rows) continue;
      const std::int64_t offset = output_offset(cache, piece, row);
      const float share = __fdividef(1, rows.totals[f][half]);
#pragma unroll
      for (int n = 0; n < Dim / 8; ++n) {
        const int column = n * 8 + lane_index() % 4 * 2;
        if (column >= cache.head_dim) continue;
        store_two(args.common.out, offset + column, rows.sums[f][n][2 * half] * share,
                  rows.sums[f][n][2 * half + 1] * share);
      }
    }
  }
}

/// A row's result over some of its keys. In shared memory, its size spreads rows over the banks.
template <int Dim>
struct alignas(16) PartialRow {
  float4 sums[Dim / 4];
  float2 peak_and_total;
  float2 unused[3];
};

/// Four columns of a row, to which partial results are added.
struct Blend {
  float unit;
  float peak = no_peak;
  float total = 0;
  float4 sums = make_float4(0, 0, 0, 0);

  __device__ __forceinline__ void add(float2 peak_and_total, float4 more) {
    const float higher = fmaxf(peak, peak_and_total.x);
    const float own = power_of_two((peak - higher) * unit);
    const float other = power_of_two((peak_and_total.x - higher) * unit);
    peak = higher;
    total = total * own + peak_and_total.y * other;
    sums = make_float4(sums.x * own + more.x * other, sums.y * own + more.y * other,
                       sums.z * own + more.z * other, sums.w * own + more.w * other);
  }

  __device__ __forceinline__ void finish(const AttentionArgs& args, const AttentionPiece& piece,
                                         int row, int column) const {
    const std::int64_t offset = output_offset(args.cache, piece, row) + column;
    const float share = __fdividef(1, total);
    if (column < args.cache.head_dim) store_two(args.out, offset, sums.x * share, sums.y * share);
    if (column + 2 < args.cache.head_dim) {
      store_two(args.out, offset + 2, sums.z * share, sums.w * share);
    }
  }
};

/// A warp's results take the place of its ring.
template <int Dim>
__device__ __forceinline__ PartialRow<Dim>* warp_results(int warp) {
  auto& ring = shared_memory<typename SplitShape<Dim>::Shared>().ring[warp];
  static_assert(split_rows * sizeof(PartialRow<Dim>) <= sizeof ring);
  return reinterpret_cast<PartialRow<Dim>*>(ring);
}

__device__ __forceinline__ int slot_index(const SplitAttentionArgs& args, int slot) {
  return slot * args.common.cache.kv_heads + static_cast<int>(blockIdx.x);
}

template <int Dim>
__device__ __forceinline__ PartialRow<Dim>* slot_results(const SplitAttentionArgs& args, int slot) {
  return reinterpret_cast<PartialRow<Dim>*>(args.partials) +
         std::int64_t{slot_index(args, slot)} * split_rows;
}

template <int Dim>
__device__ __forceinline__ void share_results(const RunningRows<SplitShape<Dim>>& rows) {
  __syncwarp();  // Its lanes are done with the last tile.
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    PartialRow<Dim>& result = warp_results<Dim>(warp_index())[lane_row<SplitShape<Dim>>(0, half)];
    auto* pairs = reinterpret_cast<float2*>(result.sums) + lane_index() % 4;
#pragma unroll
    for (int n = 0; n < Dim / 8; ++n) {
      pairs[n * 4] = make_float2(rows.sums[0][n][2 * half], rows.sums[0][n][2 * half + 1]);
    }
    if (lane_index() % 4 == 0) {
      result.peak_and_total = make_float2(rows.peaks[0][half], rows.totals[0][half]);
    }
  }
  __syncthreads();  // Each thread merges the results of all warps.
}

/// Writes the output, or this part's slot.
template <int Dim>
__device__ __forceinline__ void merge_warps(const SplitAttentionArgs& args,
                                            const AttentionPiece& piece, const float* units) {
  for (int i = static_cast<int>(threadIdx.x); i < piece.rows * (Dim / 4); i += attention_threads) {
    const int row = i / (Dim / 4);
    const int four = i % (Dim / 4);
    Blend blend{units[row]};
#pragma unroll
    for (int warp = 0; warp < attention_warps; ++warp) {
      const PartialRow<Dim>& result = warp_results<Dim>(warp)[row];
      blend.add(result.peak_and_total, result.sums[four]);
    }
    if (piece.parts == 1) {
      blend.finish(args.common, piece, row, four * 4);
    } else {
      PartialRow<Dim>& slot = slot_results<Dim>(args, piece.first_slot + piece.part)[row];
      slot.sums[four] = blend.sums;
      if (four == 0) slot.peak_and_total = make_float2(blend.peak, blend.total);
    }
  }
}

/// Whether the other parts of these rows are all in their slots. It is so for exactly one block.
__device__ __forceinline__ bool arrives_last(const SplitAttentionArgs& args,
                                             const AttentionPiece& piece) {
  __threadfence();
  __syncthreads();  // The whole slot is written before it is counted.
  bool is_last = false;
  if (threadIdx.x == 0) {
    int* arrivals = args.arrivals + slot_index(args, piece.first_slot);
    is_last = atomicAdd(arrivals, 1) == piece.parts - 1;
    if (is_last) atomicExch(arrivals, 0);
    __threadfence();
  }
  return __syncthreads_or(is_last) != 0;
}

/// Takes the parts in their order, so that the result does not depend on which came last.
template <int Dim>
__device__ __forceinline__ void merge_parts(const SplitAttentionArgs& args,
                                            const AttentionPiece& piece, const float* units) {
  constexpr int at_once = 12;  // Loads that are under way together.
  for (int i = static_cast<int>(threadIdx.x); i < piece.rows * (Dim / 4); i += attention_threads) {
    const int row = i / (Dim / 4);
    const int four = i % (Dim / 4);
    Blend blend{units[row]};
    for (int first = 0; first < piece.parts; first += at_once) {
      float2 peaks_and_totals[at_once];
      float4 sums[at_once];
#pragma unroll
      for (int j = 0; j < at_once; ++j) {
        const int part = min(first + j, piece.parts - 1);
        const PartialRow<Dim>& slot = slot_results<Dim>(args, piece.first_slot + part)[row];
        peaks_and_totals[j] = __ldcg(&slot.peak_and_total);
        sums[j] = __ldcg(&slot.sums[four]);
      }
#pragma unroll
      for (int j = 0; j < at_once; ++j) {
        if (first + j < piece.parts) blend.add(peaks_and_totals[j], sums[j]);
      }
    }
    blend.finish(args.common, piece, row, four * 4);
  }
}

template <int Dim>
__global__ void __launch_bounds__(attention_threads, 2) attend_split(SplitAttentionArgs args) {
  using Shape = SplitShape<Dim>;
  auto& shared = shared_memory<typename Shape::Shared>();
  const AttentionShare share = args.shares[blockIdx.y];
  AttentionPiece piece = share.first;
  for (int done = 0; done < share.count; ++done) {
    if (done > 0) {
      piece = share.others[done - 1];
      __syncthreads();  // The last piece's results are read before its memory is used again.
    }
    RunningRows<Shape> rows;
    attend_piece(args.common, piece, shared, rows);
    share_results<Dim>(rows);
    merge_warps<Dim>(args, piece, shared.units);
    if (piece.parts > 1 && arrives_last(args, piece)) merge_parts<Dim>(args, piece, shared.units);
  }
}

template <int Dim>
AttentionKernels kernels_for() {
  constexpr std::size_t prompt_bytes = sizeof(typename PromptShape<Dim>::Shared);
  constexpr std::size_t split_bytes = sizeof(typename SplitShape<Dim>::Shared);
  static_assert(prompt_bytes <= max_shared_bytes && split_bytes <= max_shared_bytes);
  static_assert(SplitShape<Dim>::rows == split_rows);
  return {describe(attend_prompts<Dim>, attention_threads, prompt_bytes),
          describe(attend_split<Dim>, attention_threads, split_bytes), PromptShape<Dim>::rows,
          split_rows * sizeof(PartialRow<Dim>) / sizeof(float)};
}

}  // namespace

AttentionKernels attention_kernels(int head_dim) {
  if (head_dim <= 64) return kernels_for<64>();
  return head_dim <= 128 ? kernels_for<128>() : kernels_for<256>();
}

}  // namespace troupe::cuda
