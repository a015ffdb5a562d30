#include "gpu/cuda/kernels/common.cuh"
#include "gpu/cuda/kernels/rows.hpp"

namespace troupe::cuda {
namespace {

// A wide token's block asks for all of its values at once, since a decoding step waits for it.
constexpr int narrow_threads = 128;
constexpr int wide_threads = 1024;
constexpr int widest_narrow_token = 1024;

/// Neighbouring values that move as one: four, where the width allows it.
template <int Count>
struct alignas(Count * sizeof(float)) Chunk {
  float values[Count];
};

/// Each sum has its own cells, so one barrier is enough for it.
struct NormMemory {
  float sums[warp_lanes];
  float squares[warp_lanes];
};

template <int Count>
__device__ __forceinline__ const Chunk<Count>* chunks_of(const float* values) {
  return reinterpret_cast<const Chunk<Count>*>(values);
}

__device__ __forceinline__ void store_chunk(const Values& out, std::int64_t index, Chunk<1> chunk) {
  store_one(out, index, chunk.values[0]);
}

__device__ __forceinline__ void store_chunk(const Values& out, std::int64_t index, Chunk<4> chunk) {
  const float* values = chunk.values;
  store_four(out, index, make_float4(values[0], values[1], values[2], values[3]));
}

template <int Threads>
__device__ __forceinline__ float block_sum(float value, float* cells) {
  value = warp_sum(value);
  if (lane_index() == 0) cells[warp_index()] = value;
  __syncthreads();
  return warp_sum(lane_index() < Threads / warp_lanes ? cells[lane_index()] : 0);
}

template <int Threads, int Count>
__global__ void __launch_bounds__(Threads) normalize_token(const NormArgs args) {
  NormMemory& memory = shared_memory<NormMemory>();
  const std::int64_t first = std::int64_t{blockIdx.x} * args.out.width;
  const auto width = static_cast<float>(args.out.width);
  const int chunks = args.out.width / Count;
  const int own = static_cast<int>(threadIdx.x);
  const Chunk<Count>* in = chunks_of<Count>(args.in + first);
  // The weights come from DRAM, and travel while the sums are made.
  Chunk<Count> weight = chunks_of<Count>(args.weight)[min(own, chunks - 1)];

  float mean = 0;
  if (args.bias != nullptr) {
    for (int i = own; i < chunks; i += Threads) {
      const Chunk<Count> chunk = in[i];
      for (const float value : chunk.values) mean += value;
    }
    mean = block_sum<Threads>(mean, memory.sums) / width;
  }
  float squares = 0;
  for (int i = own; i < chunks; i += Threads) {
    const Chunk<Count> chunk = in[i];
    for (const float value : chunk.values) squares += (value - mean) * (value - mean);
  }
  const float factor = rsqrtf(block_sum<Threads>(squares, memory.squares) / width + args.epsilon);

  for (int i = own; i < chunks; i += Threads) {
    if (i != own) weight = chunks_of<Count>(args.weight)[i];
    Chunk<Count> chunk = in[i];
    Chunk<Count> bias{};
    Chunk<Count> sum{};
    if (args.bias != nullptr) bias = chunks_of<Count>(args.bias)[i];
    if (args.adds) sum = chunks_of<Count>(static_cast<const float*>(args.out.data) + first)[i];
    for (int j = 0; j < Count; ++j) {
      const float normed = (chunk.values[j] - mean) * factor * weight.values[j] + bias.values[j];
      chunk.values[j] = sum.values[j] + normed;
    }
    store_chunk(args.out, first + i * Count, chunk);
  }
}

template <int Threads, int Count>
__global__ void __launch_bounds__(Threads) copy_token(const CopyArgs args) {
  const std::int64_t target = blockIdx.x;
  const std::int64_t source = args.picks != nullptr ? args.picks[target] : target;
  auto* out = reinterpret_cast<Chunk<Count>*>(args.out + target * args.width);
  for (int i = static_cast<int>(threadIdx.x); i < args.width / Count; i += Threads) {
    Chunk<Count> chunk = chunks_of<Count>(args.in + source * args.width)[i];
    for (float& value : chunk.values) value *= args.factor;
    out[i] = chunk;
  }
}

}  // namespace

Kernel<NormArgs> norm_kernel(int width) {
  constexpr std::size_t bytes = sizeof(NormMemory);
  if (width % 4 != 0) return describe(normalize_token<narrow_threads, 1>, narrow_threads, bytes);
  return width <= widest_narrow_token
             ? describe(normalize_token<narrow_threads, 4>, narrow_threads, bytes)
             : describe(normalize_token<wide_threads, 4>, wide_threads, bytes);
}

Kernel<CopyArgs> copy_kernel(int width) {
  if (width % 4 != 0) return describe(copy_token<narrow_threads, 1>, narrow_threads);
  return width <= widest_narrow_token ? describe(copy_token<narrow_threads, 4>, narrow_threads)
                                      : describe(copy_token<wide_threads, 4>, wide_threads);
}

}  // namespace troupe::cuda
