#pragma once

#include <cstdint>

#include "gpu/cuda/kernel.hpp"

namespace troupe::cuda {

enum class Curve : std::int32_t { none, silu, gelu };

/// What becomes of a product's sums, after their bias.
struct Epilogue {
  Curve curve = Curve::none;
  bool is_gated = false;  // The second half of the rows multiplies the first, after the curve.
  bool adds = false;      // To an output in F32.
};

}  // namespace troupe::cuda
