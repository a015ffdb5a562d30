#pragma once

#include <cstdint>

#include "gpu/cuda/kernel.hpp"

// Kernels that each show what a few instructions do.

namespace troupe::testing {

/// One warp: sum[16][8] += a[16][16] * b[16][8], all row-major.
struct FragmentArgs {
  enum Route { by_index, through_matrices };
  const std::uint16_t* a;
  const std::uint16_t* b;
  float* sum;
  cuda::Precision precision;
  Route route;
};
cuda::Kernel<FragmentArgs> fragment_probe();

/// Two warps. Each thread offers its index, and writes what it gets from each kind of shuffle.
struct ShuffleArgs {
  int* by_index;
  int* butterfly;
  int* up;
  int* down;
  int operand;
  int width;
};
cuda::Kernel<ShuffleArgs> shuffle_probe();

/// Two warps, whose threads vote yes if their index is a multiple of `every`.
struct Votes {
  unsigned ballot, half_ballot;
  int any, all, count, block_any;
};
struct VoteArgs {
  Votes* out;
  int every;
};
cuda::Kernel<VoteArgs> vote_probe();

/// One thread for each case.
struct NumberCase {
  float low, high;
  std::uint32_t words[3];
};
struct NumberResult {
  std::uint32_t f16, bf16, fma, permuted;
  float widened;
};
struct NumberArgs {
  const NumberCase* cases;
  NumberResult* out;
  int count;
};
cuda::Kernel<NumberArgs> number_probe();

/// One block copies tiles of 256 words through two buffers, and reverses each. Words from
/// `present` on arrive as zeros.
struct CopyArgs {
  const std::uint32_t* in;
  std::uint32_t* out;
  int tiles;
  int present;
};
cuda::Kernel<CopyArgs> copy_probe();

/// Each thread of blocks of 96 offers its index in the whole grid.
struct Totals {
  int sum, largest, smallest, winners, claim;
  unsigned bits;
  float halves;
};
struct AtomicArgs {
  Totals* totals;
};
cuda::Kernel<AtomicArgs> atomic_probe();

}  // namespace troupe::testing
