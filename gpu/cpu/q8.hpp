#pragma once

#include <cstdint>

// The Q8 format: weights and inputs alike are blocks of 32 int8 values that share a scale.
//
// A scale is large enough that each half of its block, after rounding, has a Euclidean length of at
// most 181. By Cauchy-Schwarz the dot product of two halves is then at most 181^2 < 2^15, so it can
// be summed in a wrapping 16-bit lane and still be exact. That takes half the multiplications of
// 32-bit sums, and costs about half a bit.
//
// Weights are stored plus 128, since processors multiply unsigned by signed bytes. They add the
// products in pairs, with saturation, so the inputs i and i + 8 of a half sum to at most 128.

namespace troupe::cpu {

inline constexpr int q8_block = 32;
inline constexpr int q8_half = q8_block / 2;
inline constexpr int q8_pair_distance = q8_half / 2;

// These are always inlined, because their callers are compiled for different processors.

/// `peak` is the largest magnitude: of a value, and for inputs also of a pair's sum.
/// The scale is NaN when the block is not finite, so that the product is too.
[[gnu::always_inline]] inline float q8_scale(float peak, float low_squares, float high_squares) {
  constexpr float length_limit = 179;  // Rounding 16 values adds at most 2.
  constexpr float smallest = 1e-18F;   // Below this, squares underflow.
  const float squares = low_squares > high_squares ? low_squares : high_squares;
  const float by_length = __builtin_sqrtf(squares) * (1 / length_limit);
  const float by_peak = peak * (1.0F / 127);
  const float scale = by_length > by_peak ? by_length : by_peak;
  return (scale > smallest ? scale : smallest) + 0 * (low_squares + high_squares);
}

/// A weight block keeps its scale as BF16, rounded up so that the limits still hold.
[[gnu::always_inline]] inline float q8_weight_scale(float scale) {
  const auto bits = __builtin_bit_cast(std::uint32_t, scale);
  return __builtin_bit_cast(float, (__builtin_isnan(scale) ? bits : bits + 0xffff) & ~0xffffU);
}

/// The 8-bit KV cache is plainer: a head's key or value has one scale, from its largest magnitude.
/// It is NaN when that is not finite.
[[gnu::always_inline]] inline float kv_scale(float peak) {
  constexpr float smallest = 1e-10F;  // Times the least weight, it is still not subnormal.
  const float scale = peak * (1.0F / 127);
  return (scale > smallest ? scale : smallest) + 0 * peak;
}

}  // namespace troupe::cpu
