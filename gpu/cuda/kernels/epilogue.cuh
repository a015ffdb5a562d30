#pragma once

#include "gpu/cuda/kernels/common.cuh"
#include "gpu/cuda/kernels/epilogue.hpp"

namespace troupe::cuda {

/// Both curves are x times a sigmoid, since (1 + tanh(u)) / 2 is the sigmoid of 2u.
__device__ __forceinline__ float apply_curve(Curve curve, float x) {
  if (curve == Curve::none) return x;
  constexpr float twice_root = 1.5957691216F;  // 2 * sqrt(2 / pi)
  const float argument = curve == Curve::silu ? x : twice_root * (x + 0.044715F * x * x * x);
  return __fdividef(x, 1 + __expf(-argument));
}

__device__ __forceinline__ void put_one(const Values& out, bool adds, std::int64_t index,
                                        float value) {
  store_one(out, index, adds ? static_cast<const float*>(out.data)[index] + value : value);
}

}  // namespace troupe::cuda
