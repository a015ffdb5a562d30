#pragma once

// CUDA's keywords, vector types and the built-in functions that involve one thread.

#include <cuda_runtime_api.h>
#include <math.h>

#include <cstdint>
#include <cstring>
#include <emulated_threads.hpp>

#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)

#define TROUPE_VECTORS(name, Element)                                         \
  struct alignas(2 * sizeof(Element)) name##2 {                               \
    Element x, y;                                                             \
  };                                                                          \
  struct alignas(4 * sizeof(Element)) name##4 {                               \
    Element x, y, z, w;                                                       \
  };                                                                          \
  inline name##2 make_##name##2(Element x, Element y) {                       \
    return {x, y};                                                            \
  }                                                                           \
  inline name##4 make_##name##4(Element x, Element y, Element z, Element w) { \
    return {x, y, z, w};                                                      \
  }
TROUPE_VECTORS(char, signed char)
TROUPE_VECTORS(uchar, unsigned char)
TROUPE_VECTORS(short, short)
TROUPE_VECTORS(ushort, unsigned short)
TROUPE_VECTORS(int, int)
TROUPE_VECTORS(uint, unsigned)
TROUPE_VECTORS(float, float)
#undef TROUPE_VECTORS

// clang-format off
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __clz(int bits) { return bits == 0 ? 32 : __builtin_clz(bits); }
inline int __clzll(long long bits) { return bits == 0 ? 64 : __builtin_clzll(bits); }

inline float __fadd_rn(float left, float right) { return left + right; }
inline float __fsub_rn(float left, float right) { return left - right; }
inline float __fmul_rn(float left, float right) { return left * right; }
inline float __fdiv_rn(float left, float right) { return left / right; }
inline float min(float left, float right) { return fminf(left, right); }
inline float max(float left, float right) { return fmaxf(left, right); }
inline double min(double left, double right) { return fmin(left, right); }
inline double max(double left, double right) { return fmax(left, right); }
// clang-format on

#define TROUPE_EXTREMES(Integer)                    \
  inline Integer min(Integer left, Integer right) { \
    return left < right ? left : right;             \
  }                                                 \
  inline Integer max(Integer left, Integer right) { \
    return left < right ? right : left;             \
  }
TROUPE_EXTREMES(int)
TROUPE_EXTREMES(unsigned)
TROUPE_EXTREMES(long)
TROUPE_EXTREMES(unsigned long)
TROUPE_EXTREMES(long long)
TROUPE_EXTREMES(unsigned long long)
#undef TROUPE_EXTREMES

// The C library declares these names for its own use.
#define __expf(value) expf(value)
#define __logf(value) logf(value)
#define __log2f(value) log2f(value)
#define rsqrtf(value) (1 / sqrtf(value))

/// As on a GPU, the reciprocal of a huge divisor is 0.
inline float __fdividef(float dividend, float divisor) {
  return fabsf(divisor) > 0x1p126f ? dividend * copysignf(0, divisor) : dividend / divisor;
}

inline int __float2int_rn(float value) {
  if (isnan(value)) return 0;
  return value >= 0x1p31f ? INT32_MAX : static_cast<int>(rintf(fmaxf(value, -0x1p31f)));
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
  const auto pick = [&](int place) {
    return static_cast<unsigned>(bytes >> 8 * (selectors >> 4 * place & 7) & 0xff) << 8 * place;
  };
  return pick(0) | pick(1) | pick(2) | pick(3);
}

template <class Value>
Value __ldg(const Value* from) {
  troupe::emulation::require_global(from, sizeof(Value), "__ldg");
  return *from;
}

template <class Value>
Value __ldcg(const Value* from) {
  troupe::emulation::require_global(from, sizeof(Value), "__ldcg");
  return *from;
}

// One thread runs at a time, so these are plain. They exist for the types that a GPU has them for.

inline void __threadfence() {}

#define TROUPE_ATOMIC(name, Value, result)                         \
  inline Value name(Value* place, Value value) {                   \
    troupe::emulation::require_atomic(place, sizeof value, #name); \
    const Value old = *place;                                      \
    *place = (result);                                             \
    return old;                                                    \
  }
#define TROUPE_INTEGER_ATOMICS(Value)                                     \
  TROUPE_ATOMIC(atomicAdd, Value, static_cast<Value>(0ull + old + value)) \
  TROUPE_ATOMIC(atomicMax, Value, max(old, value))                        \
  TROUPE_ATOMIC(atomicMin, Value, min(old, value))                        \
  TROUPE_ATOMIC(atomicOr, Value, old | value)                             \
  TROUPE_ATOMIC(atomicAnd, Value, (old & value))                          \
  TROUPE_ATOMIC(atomicExch, Value, value)                                 \
  inline Value atomicCAS(Value* place, Value expected, Value value) {     \
    troupe::emulation::require_atomic(place, sizeof value, "atomicCAS");  \
    return *place == expected ? atomicExch(place, value) : *place;        \
  }
TROUPE_INTEGER_ATOMICS(int)
TROUPE_INTEGER_ATOMICS(unsigned)
TROUPE_INTEGER_ATOMICS(unsigned long long)
TROUPE_ATOMIC(atomicAdd, float, old + value)
TROUPE_ATOMIC(atomicAdd, double, old + value)
TROUPE_ATOMIC(atomicExch, float, value)
#undef TROUPE_INTEGER_ATOMICS
#undef TROUPE_ATOMIC
