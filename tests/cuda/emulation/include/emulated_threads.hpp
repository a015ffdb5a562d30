#pragma once

// CUDA's built-in variables, and the functions at which threads meet.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <type_traits>

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;

namespace troupe::emulation {

/// Where a call stands in the source. A return address would not do: compilers duplicate calls.
struct Site {
  static Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
  const char* file;
  int line;
};

enum class Shuffle { index, butterfly, up, down };

/// Returns how many of the block's threads voted yes.
int meet_block(bool vote, Site site);
/// Returns the lanes that voted yes.
unsigned meet_warp(const char* name, unsigned mask, bool vote, Site site);
std::uint64_t shuffle_bits(Shuffle kind, unsigned mask, std::uint64_t bits, int operand, int width,
                           Site site);

// Both also require that the address is a multiple of the size.
void require_global(const void* address, std::size_t bytes, const char* user);
void require_atomic(const void* address, std::size_t bytes, const char* user);

/// Small integers are promoted, as CUDA's overloads have it.
template <class Value>
auto shuffle(Shuffle kind, unsigned mask, Value value, int operand, int width, Site site) {
  static_assert(std::is_arithmetic_v<Value>);
  using Promoted = decltype(+value);
  using Bits = std::conditional_t<sizeof(Promoted) == 4, std::uint32_t, std::uint64_t>;
  const Bits bits =
      shuffle_bits(kind, mask, __builtin_bit_cast(Bits, +value), operand, width, site);
  return __builtin_bit_cast(Promoted, bits);
}

}  // namespace troupe::emulation

#define TROUPE_SITE troupe::emulation::Site site = troupe::emulation::Site::here()

inline void __syncthreads(TROUPE_SITE) {
  troupe::emulation::meet_block(false, site);
}

inline int __syncthreads_count(int vote, TROUPE_SITE) {
  return troupe::emulation::meet_block(vote != 0, site);
}

inline int __syncthreads_or(int vote, TROUPE_SITE) {
  return troupe::emulation::meet_block(vote != 0, site) != 0;
}

inline void __syncwarp(unsigned mask = ~0u, TROUPE_SITE) {
  troupe::emulation::meet_warp("__syncwarp", mask, false, site);
}

inline unsigned __ballot_sync(unsigned mask, int vote, TROUPE_SITE) {
  return troupe::emulation::meet_warp("__ballot_sync", mask, vote != 0, site);
}

inline int __any_sync(unsigned mask, int vote, TROUPE_SITE) {
  return troupe::emulation::meet_warp("__any_sync", mask, vote != 0, site) != 0;
}

inline int __all_sync(unsigned mask, int vote, TROUPE_SITE) {
  return troupe::emulation::meet_warp("__all_sync", mask, vote != 0, site) == mask;
}

#define TROUPE_SHUFFLE(name, kind)                                                       \
  template <class Value>                                                                 \
  auto name(unsigned mask, Value value, int operand, int width = 32, TROUPE_SITE) {      \
    return shuffle(troupe::emulation::Shuffle::kind, mask, value, operand, width, site); \
  }
TROUPE_SHUFFLE(__shfl_sync, index)
TROUPE_SHUFFLE(__shfl_xor_sync, butterfly)
TROUPE_SHUFFLE(__shfl_up_sync, up)
TROUPE_SHUFFLE(__shfl_down_sync, down)
#undef TROUPE_SHUFFLE
