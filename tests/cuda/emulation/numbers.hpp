#pragma once

#include <bit>
#include <cstdint>

// The 16-bit formats, in code that compilers can vectorise.

#if defined(__x86_64__)
#define TROUPE_VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define TROUPE_VECTORISED
#endif

namespace troupe::emulation {

using Eight = float __attribute__((vector_size(32), aligned(4), may_alias));

/// What a GPU's conversions make of every NaN.
inline constexpr std::uint32_t narrow_nan = 0x7fff;

inline float from_bf16(std::uint32_t bits) {
  return std::bit_cast<float>(bits << 16);
}

inline float from_f16(std::uint32_t bits) {
  const std::int32_t magnitude = bits & 0x7fff;
  const std::uint32_t is_small = -static_cast<std::uint32_t>(magnitude < 0x400);
  const std::uint32_t is_special = -static_cast<std::uint32_t>(magnitude >= 0x7c00);
  const std::uint32_t normal = ((magnitude << 13) + (112 << 23)) | (is_special & 0x7f800000);
  const auto small = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24f);
  return std::bit_cast<float>((bits & 0x8000) << 16 | (small & is_small) | (normal & ~is_small));
}

inline std::uint32_t to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if ((bits & 0x7fffffff) > 0x7f800000) return narrow_nan;
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline std::uint32_t to_f16(float value) {
  const std::uint32_t sign = std::bit_cast<std::uint32_t>(value) >> 16 & 0x8000;
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(value) & 0x7fffffff;
  const auto magnitude = std::bit_cast<float>(bits);
  if (bits > 0x7f800000) return narrow_nan;
  if (magnitude >= 65520) return sign | 0x7c00;
  // Beside one half, a float's last place is that of a subnormal F16, so the sum rounds it.
  if (magnitude < 0x1p-14f) return sign | (std::bit_cast<std::uint32_t>(magnitude + 0.5f) & 0x7ff);
  return sign | (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
}

}  // namespace troupe::emulation
