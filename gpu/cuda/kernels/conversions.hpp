#pragma once

#include "gpu/cuda/kernels/epilogue.hpp"
#include "gpu/cuda/kernels/weight_formats.hpp"

namespace troupe::cuda {

inline constexpr int conversion_threads = 128;

/// Writes tiles as rows of BF16. The grid is [tiles][units / warps].
struct ExpandArgs {
  const std::byte* tiles = nullptr;
  Values out;  // A token for each row, as wide as the padded rows.
};

Kernel<ExpandArgs> expand_kernel(WeightFormat format);

/// Copies rows of weights. The grid is [tokens][units * 4 / threads].
struct LookUpArgs {
  const std::byte* values = nullptr;
  int first_row = 0;  // A token whose id is not among these rows is left alone.
  int rows = 0;
  const std::int32_t* ids = nullptr;
  const std::int32_t* picks = nullptr;  // What the id ~j stands for.
  bool adds = false;
  Values out;
};

Kernel<LookUpArgs> look_up_kernel(WeightFormat format);

/// Takes sums through an epilogue, or just to another precision; in place, if the widths are equal.
/// The grid is [tokens][out.width / 4 / threads].
struct FinishArgs {
  const float* sums = nullptr;  // [tokens][outputs], or twice as wide if gated.
  const float* bias = nullptr;  // Or null.
  int outputs = 0;              // Further columns of `out` become zeros.
  bool is_aligned = false;      // Every row of every array, to four values.
  Epilogue epilogue;
  Values out;
};

Kernel<FinishArgs> finish_kernel();

}  // namespace troupe::cuda
