#pragma once

#include "gpu/cuda/kernel.hpp"

namespace troupe::gpu_check {

inline constexpr int read_threads = 256;
inline constexpr int read_loads = 4;  // In flight for each thread.
inline constexpr std::int64_t read_piece_bytes = std::int64_t{16} * read_threads * read_loads;

/// Adds the 32-bit words of so many pieces to `sum`, which proves that it read them. Any grid.
struct ReadArgs {
  const void* data;
  std::int64_t pieces;
  unsigned* sum;
};

cuda::Kernel<ReadArgs> read_kernel();

}  // namespace troupe::gpu_check
