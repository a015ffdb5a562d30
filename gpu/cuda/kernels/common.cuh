#pragma once

#include "gpu/cuda/kernel.hpp"
#include "gpu/cuda/kernels/instructions.cuh"

namespace troupe::cuda {

inline constexpr unsigned all_lanes = 0xffffffff;

template <class Args>
Kernel<Args> describe(void (*kernel)(Args), int threads, std::size_t shared_bytes = 0) {
  return {kernel_address(kernel), threads, static_cast<int>(shared_bytes)};
}

__device__ __forceinline__ int lane_index() {
  return static_cast<int>(threadIdx.x) % warp_lanes;
}

__device__ __forceinline__ int warp_index() {
  return static_cast<int>(threadIdx.x) / warp_lanes;
}

/// Every lane gets the same bits.
__device__ __forceinline__ float warp_sum(float value) {
  for (int distance = warp_lanes / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(all_lanes, value, distance);
  }
  return value;
}

__device__ __forceinline__ float widen_bf16(std::uint16_t bits) {
  return __uint_as_float(std::uint32_t{bits} << 16);
}

/// Brings a number into the range of F16. NaN stays NaN.
__device__ __forceinline__ float limit_to_f16(float value) {
  constexpr float largest = 65504;
  return value > largest ? largest : value < -largest ? -largest : value;
}

/// In one of the 16-bit precisions.
__device__ __forceinline__ std::uint32_t pack(Precision precision, float low, float high) {
  return precision == Precision::bf16 ? pack_bf16(low, high)
                                      : pack_f16(limit_to_f16(low), limit_to_f16(high));
}

__device__ __forceinline__ void store_one(const Values& out, std::int64_t index, float value) {
  if (out.precision == Precision::f32) {
    static_cast<float*>(out.data)[index] = value;
  } else {
    static_cast<std::uint16_t*>(out.data)[index] =
        static_cast<std::uint16_t>(pack(out.precision, value, 0));
  }
}

/// `index` is even.
__device__ __forceinline__ void store_two(const Values& out, std::int64_t index, float first,
                                          float second) {
  if (out.precision == Precision::f32) {
    static_cast<float2*>(out.data)[index / 2] = make_float2(first, second);
  } else {
    static_cast<std::uint32_t*>(out.data)[index / 2] = pack(out.precision, first, second);
  }
}

/// `index` is a multiple of 4.
__device__ __forceinline__ void store_four(const Values& out, std::int64_t index, float4 values) {
  if (out.precision == Precision::f32) {
    static_cast<float4*>(out.data)[index / 4] = values;
  } else {
    static_cast<uint2*>(out.data)[index / 4] = make_uint2(pack(out.precision, values.x, values.y),
                                                          pack(out.precision, values.z, values.w));
  }
}

}  // namespace troupe::cuda
