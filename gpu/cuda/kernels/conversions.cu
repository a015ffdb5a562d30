// What goes before and after a dense product, and the lookup of embeddings.

#include "gpu/cuda/kernels/conversions.hpp"

#include "gpu/cuda/kernels/epilogue.cuh"
#include "gpu/cuda/kernels/weight_tiles.cuh"

namespace troupe::cuda {
namespace {

/// Among the threads that share blockIdx.x.
__device__ __forceinline__ int thread_in_row() {
  return static_cast<int>(blockIdx.y * conversion_threads + threadIdx.x);
}

template <WeightFormat Format>
__global__ void __launch_bounds__(conversion_threads) expand_tiles(ExpandArgs args) {
  using T = Tiles<Format>;
  const int units = count_units(args.out.width);
  const int index = thread_in_row() / warp_lanes;
  const int lane = lane_index();
  if (index >= units) return;
  const std::byte* tile = find_tile<T>(args.tiles, units, static_cast<int>(blockIdx.x));
  const Unit unit = load_unit<T>(tile, index, lane);
  const SharedNumbers shared = load_shared_numbers<T>(tile, units, index, lane);
#pragma unroll
  for (int word = 0; word < 4; ++word) {
    const int row = static_cast<int>(blockIdx.x) * weight_tile_rows + word % 2 * 8 + lane / 4;
    const int column = index * unit_columns + word / 2 * 32 + quartet_column<T>(lane, 0);
    if (row >= args.out.tokens || column >= args.out.width) continue;
    const float4 first = quartet_values<T>(unit, shared, word / 2, word % 2, 0);
    const float4 second = quartet_values<T>(unit, shared, word / 2, word % 2, 1);
    const uint4 pairs = make_uint4(pack_bf16(first.x, first.y), pack_bf16(first.z, first.w),
                                   pack_bf16(second.x, second.y), pack_bf16(second.z, second.w));
    auto* to =
        static_cast<std::uint16_t*>(args.out.data) + std::int64_t{row} * args.out.width + column;
    if constexpr (T::has_halves) {
      *reinterpret_cast<uint2*>(to) = make_uint2(pairs.x, pairs.y);
      *reinterpret_cast<uint2*>(to + 16) = make_uint2(pairs.z, pairs.w);
    } else {
      *reinterpret_cast<uint4*>(to) = pairs;
    }
  }
}

template <WeightFormat Format>
__device__ __forceinline__ float4 load_float_quartet(const std::byte* values, std::int64_t index) {
  if constexpr (Format == WeightFormat::f32) {
    return __ldg(reinterpret_cast<const float4*>(values) + index / 4);
  } else {
    const uint2 pairs = __ldg(reinterpret_cast<const uint2*>(values) + index / 4);
    const auto widen = [](std::uint32_t word) {
      const auto bits = static_cast<std::uint16_t>(word);
      return Format == WeightFormat::f16 ? widen_f16(bits) : widen_bf16(bits);
    };
    return make_float4(widen(pairs.x), widen(pairs.x >> 16), widen(pairs.y), widen(pairs.y >> 16));
  }
}

/// Four threads take a unit, each in the place of a lane that holds the row.
template <WeightFormat Format>
__global__ void __launch_bounds__(conversion_threads) look_up_rows(LookUpArgs args) {
  using T = Tiles<Format>;
  const int width = args.out.width;
  const int units = count_units(width);
  const int index = thread_in_row() / 4;
  int id = args.ids[blockIdx.x];
  if (id < 0) id = args.picks[~id];
  if (index >= units || id < args.first_row || id >= args.first_row + args.rows) return;
  const int row = id - args.first_row;
  const int lane = row % 8 * 4 + lane_index() % 4;
  Unit unit{};
  SharedNumbers shared{};
  if constexpr (T::is_quantized) {
    const std::byte* tile = find_tile<T>(args.values, units, row / weight_tile_rows);
    unit = load_unit<T>(tile, index, lane);
    shared = load_shared_numbers<T>(tile, units, index, lane);
  }
  float* out = static_cast<float*>(args.out.data) + std::int64_t{blockIdx.x} * width;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int column = index * unit_columns + i / 2 * 32 + quartet_column<T>(lane, i % 2);
    if (column >= width) continue;
    float4 four;
    if constexpr (T::is_quantized) {
      four = row % weight_tile_rows < 8 ? quartet_values<T>(unit, shared, i / 2, 0, i % 2)
                                        : quartet_values<T>(unit, shared, i / 2, 1, i % 2);
    } else {
      const int padded = (width + column_multiple - 1) / column_multiple * column_multiple;
      four = load_float_quartet<Format>(args.values, std::int64_t{row} * padded + column);
    }
    const float values[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      if (column + k < width) out[column + k] = values[k] + (args.adds ? out[column + k] : 0);
    }
  }
}

/// Adds four values from `column` on, as far as there are outputs.
__device__ __forceinline__ void add_quartet(const FinishArgs& args, const float* row, int column,
                                            float (&sums)[4]) {
  if (args.is_aligned && column < args.outputs) {
    const float4 four = *reinterpret_cast<const float4*>(row + column);
    sums[0] += four.x;
    sums[1] += four.y;
    sums[2] += four.z;
    sums[3] += four.w;
    return;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (column + i < args.outputs) sums[i] += row[column + i];
  }
}

__global__ void __launch_bounds__(conversion_threads) finish_sums(FinishArgs args) {
  const Epilogue& epilogue = args.epilogue;
  const int column = thread_in_row() * 4;
  if (column >= args.out.width) return;
  const std::int64_t token = blockIdx.x;
  const float* sums = args.sums + token * args.outputs * (epilogue.is_gated ? 2 : 1);
  float values[4] = {};
  add_quartet(args, sums, column, values);
  if (args.bias != nullptr) add_quartet(args, args.bias, column, values);
#pragma unroll
  for (float& value : values) value = apply_curve(epilogue.curve, value);
  if (epilogue.is_gated) {
    float gated[4] = {};
    add_quartet(args, sums + args.outputs, column, gated);
    if (args.bias != nullptr) add_quartet(args, args.bias + args.outputs, column, gated);
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] *= gated[i];
  }
  const std::int64_t row = token * args.out.width;
  if (epilogue.adds) add_quartet(args, static_cast<float*>(args.out.data) + row, column, values);
  if (args.is_aligned) {
    store_four(args.out, row + column, make_float4(values[0], values[1], values[2], values[3]));
    return;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (column + i < args.out.width) store_one(args.out, row + column + i, values[i]);
  }
}

}  // namespace

Kernel<ExpandArgs> expand_kernel(WeightFormat format) {
  return with_format<WeightFormat::q8_0>(
      format, []<class T>(T) { return describe(expand_tiles<T::format>, conversion_threads); });
}

Kernel<LookUpArgs> look_up_kernel(WeightFormat format) {
  return with_format(
      format, []<class T>(T) { return describe(look_up_rows<T::format>, conversion_threads); });
}

Kernel<FinishArgs> finish_kernel() {
  return describe(finish_sums, conversion_threads);
}

}  // namespace troupe::cuda
