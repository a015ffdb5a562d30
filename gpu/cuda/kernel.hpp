#pragma once

#include <cstddef>
#include <cstdint>

// What the kernels, which nvcc compiles, share with the code that launches them.

namespace troupe::cuda {

inline constexpr int warp_lanes = 32;

/// The most shared memory that a block may take on every supported card: sm_86 and sm_89 have
/// least.
inline constexpr int max_shared_bytes = 99 << 10;

/// A kernel whose one parameter is an `Args`, with the block that it was written for.
template <class Args>
struct Kernel {
  const void* entry = nullptr;
  int threads = 0;
  int shared_bytes = 0;  // All of it is dynamic.
};

enum class Precision : std::int32_t { f32, f16, bf16 };

/// Dense [tokens][width] values on the device. In 16 bits, the width is a multiple of 8.
struct Values {
  void* data = nullptr;
  int tokens = 0;
  int width = 0;
  Precision precision = Precision::f32;
};

}  // namespace troupe::cuda
