#pragma once

#include "gpu/cuda/kernels/epilogue.hpp"
#include "gpu/cuda/kernels/weight_formats.hpp"

namespace troupe::cuda {

/// A warp multiplies two tiles, a strip: neighbours, or a gate's and the one that it gates.
inline constexpr int product_strip_rows = 2 * weight_tile_rows;

struct WeightData {
  const std::byte* values = nullptr;
  const float* bias = nullptr;  // Or null.
};

/// Some of the tokens that chose one expert.
struct ExpertTask {
  int expert = 0;
  int first = 0;  // In the list of choices.
  int count = 0;  // May be 0.
};

/// A choice is a token and one of its experts, numbered token * used + rank.
struct ExpertWork {
  const ExpertTask* tasks = nullptr;
  const int* choices = nullptr;  // Grouped by expert. Each has its own row of the output.
  int choices_per_input = 1;
};

/// The grid is [tasks, or pieces of the tokens][strips / (warps / splits)].
struct ProductArgs {
  WeightData weights;
  const WeightData* experts = nullptr;  // In place of `weights`. One without values is skipped.
  ExpertWork work;
  int rows = 0;    // If it is gated and tiled, each half is whole tiles.
  int splits = 1;  // The warps that share a strip's columns.
  Values in;       // Aligned to 16 bytes, and as wide as the padded rows.
  Epilogue epilogue;
  Values out;
  int first_output = 0;
};

struct ProductKernel {
  Kernel<ProductArgs> warp;  // Its threads and shared memory are those of each warp.
  int resident_warps = 0;    // On one processor, and the most in a block.
  int tokens = 0;            // Of a block.
  int step_columns = 0;      // A warp loads so many at once.
};

/// The narrowest kernel for so many tokens, or else the widest.
ProductKernel product_kernel(WeightFormat format, int tokens);

}  // namespace troupe::cuda
