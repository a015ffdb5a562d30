#include "gpu/cuda/kernels/common.cuh"
#include "tests/cuda/instruction_probes.hpp"

namespace troupe::testing {
namespace {

using namespace cuda;

struct FragmentTiles {
  std::uint16_t a[16][16];
  std::uint16_t b[16][8];
};

__device__ __forceinline__ std::uint32_t pair_at(const std::uint16_t* first, int step) {
  return first[0] | std::uint32_t{first[step]} << 16;
}

__global__ void __launch_bounds__(32) probe_fragments(FragmentArgs args) {
  const int lane = lane_index();
  const int group = lane / 4;
  const int first = lane % 4 * 2;
  std::uint32_t a[4];
  std::uint32_t b[4];
  if (args.route == FragmentArgs::by_index) {
    for (int index = 0; index < 4; ++index) {
      a[index] = pair_at(args.a + (group + index % 2 * 8) * 16 + first + index / 2 * 8, 1);
      b[index] = pair_at(args.b + (first + index % 2 * 8) * 8 + group, 8);
    }
  } else {
    auto& tiles = shared_memory<FragmentTiles>();
    copy_async(&tiles.a[lane / 2][lane % 2 * 8], args.a + lane * 8);
    if (lane < 16) copy_async(tiles.b[lane], args.b + lane * 8);
    commit_copies();
    wait_for_copies<0>();
    __syncwarp();
    load_matrices(a, &tiles.a[lane % 16][lane / 16 * 8]);
    load_matrices_transposed(b, tiles.b[lane % 16]);
  }
  float* own = args.sum + group * 8 + first;
  float sum[4] = {own[0], own[1], own[64], own[65]};
  if (args.precision == Precision::f16) {
    mma_f16(sum, a, b[0], b[1]);
  } else {
    mma_bf16(sum, a, b[2], b[3]);
  }
  for (int index = 0; index < 4; ++index) own[index / 2 * 64 + index % 2] = sum[index];
}

__global__ void __launch_bounds__(64) probe_shuffles(ShuffleArgs args) {
  const int own = static_cast<int>(threadIdx.x);
  args.by_index[own] = __shfl_sync(all_lanes, own, args.operand, args.width);
  args.butterfly[own] = __shfl_xor_sync(all_lanes, own, args.operand, args.width);
  args.up[own] = static_cast<int>(__shfl_up_sync(all_lanes, 1.0f * own, args.operand, args.width));
  const std::int64_t wide = std::int64_t{own} << 40;
  args.down[own] =
      static_cast<int>(__shfl_down_sync(all_lanes, wide, args.operand, args.width) >> 40);
}

__global__ void __launch_bounds__(64) probe_votes(VoteArgs args) {
  const bool vote = threadIdx.x % args.every == 0;
  Votes& out = args.out[threadIdx.x];
  out.ballot = __ballot_sync(all_lanes, vote);
  out.half_ballot = __ballot_sync(lane_index() < 16 ? 0xffff : 0xffff0000, vote);
  out.any = __any_sync(all_lanes, vote) != 0;
  out.all = __all_sync(all_lanes, vote) != 0;
  out.count = __syncthreads_count(vote);
  out.block_any = __syncthreads_or(vote) != 0;
}

__global__ void __launch_bounds__(128) probe_numbers(NumberArgs args) {
  const int index = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (index >= args.count) return;
  const NumberCase& own = args.cases[index];
  args.out[index] = {pack_f16(own.low, own.high), pack_bf16(own.low, own.high),
                     fma_bf16(own.words[0], own.words[1], own.words[2]),
                     __byte_perm(own.words[0], own.words[1], own.words[2]),
                     widen_f16(static_cast<std::uint16_t>(own.words[0]))};
}

struct CopyBuffers {
  uint4 tiles[2][64];
};

__global__ void __launch_bounds__(64) probe_copies(CopyArgs args) {
  auto& tiles = shared_memory<CopyBuffers>().tiles;
  const int own = static_cast<int>(threadIdx.x);
  for (int tile = 0; tile <= args.tiles; ++tile) {
    const int word = tile * 256 + own * 4;
    const bool is_present = word < args.present;
    if (tile < args.tiles) {
      copy_async(&tiles[tile % 2][own], args.in + (is_present ? word : 0), is_present);
    }
    commit_copies();
    if (tile == 0) continue;
    wait_for_copies<1>();
    __syncthreads();
    const uint4 words = tiles[(tile - 1) % 2][63 - own];
    reinterpret_cast<uint4*>(args.out)[(tile - 1) * 64 + own] =
        make_uint4(words.w, words.z, words.y, words.x);
    __syncthreads();
  }
}

__global__ void __launch_bounds__(96) probe_atomics(AtomicArgs args) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int own = static_cast<int>(block * blockDim.x + threadIdx.x);
  int& block_sum = shared_memory<int>();
  if (threadIdx.x == 0) block_sum = 0;
  __syncthreads();
  atomicAdd(&block_sum, own);
  __syncthreads();
  Totals& totals = *args.totals;
  if (threadIdx.x == 0) atomicAdd(&totals.sum, block_sum);
  atomicMax(&totals.largest, own);
  atomicMin(&totals.smallest, -own);
  atomicOr(&totals.bits, 1u << block);
  atomicAdd(&totals.halves, 0.5f);
  if (atomicCAS(&totals.claim, 0, own + 1) == 0) atomicAdd(&totals.winners, 1);
}

}  // namespace

Kernel<FragmentArgs> fragment_probe() {
  return describe(probe_fragments, 32, sizeof(FragmentTiles));
}

Kernel<ShuffleArgs> shuffle_probe() {
  return describe(probe_shuffles, 64);
}

Kernel<VoteArgs> vote_probe() {
  return describe(probe_votes, 64);
}

Kernel<NumberArgs> number_probe() {
  return describe(probe_numbers, 128);
}

Kernel<CopyArgs> copy_probe() {
  return describe(probe_copies, 64, sizeof(CopyBuffers));
}

Kernel<AtomicArgs> atomic_probe() {
  return describe(probe_atomics, 96, sizeof(int));
}

}  // namespace troupe::testing
