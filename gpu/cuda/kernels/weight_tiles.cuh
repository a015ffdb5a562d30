#pragma once

#include "gpu/cuda/kernels/common.cuh"
#include "gpu/cuda/kernels/weight_formats.hpp"

// Reads the tiles that weight_formats.hpp describes.

namespace troupe::cuda {

/// A layout as constants, which device code may use.
template <WeightFormat Format>
struct Tiles {
  static constexpr WeightFormat format = Format;
  static constexpr bool is_quantized = is_tiled(Format);
  static constexpr int bits = tile_layout(Format).bits;
  static constexpr bool has_offset = tile_layout(Format).has_offset;
  static constexpr bool has_table = tile_layout(Format).has_table;
  static constexpr bool has_halves = tile_layout(Format).has_halves();
  static constexpr int factors = tile_layout(Format).factors;
  static constexpr int numbers = tile_layout(Format).numbers();
  static constexpr int high_bits = tile_layout(Format).high_bits();
  static constexpr int high_at = tile_layout(Format).high_at();
  static constexpr int scales_at = tile_layout(Format).scales_at();
  static constexpr int unit_bytes = tile_layout(Format).unit_bytes();
  static constexpr int shared_bytes = tile_layout(Format).shared_bytes();
};

/// Calls `visit` with the format's `Tiles`.
template <WeightFormat Candidate = WeightFormat::f32, class Visit>
auto with_format(WeightFormat format, Visit visit) {
  if constexpr (Candidate != WeightFormat::iq4_xs) {
    constexpr auto next = static_cast<WeightFormat>(static_cast<int>(Candidate) + 1);
    if (format != Candidate) return with_format<next>(format, visit);
  }
  return visit(Tiles<Candidate>{});
}

inline constexpr std::uint32_t bf16_ones = 0x3f803f80;

/// A lane's share of a unit. What a format does not use takes no registers.
struct Unit {
  std::uint32_t codes[16];
  std::uint32_t high[2];
  std::uint32_t scales[4];
};

/// A lane's share of the numbers that factors multiply.
struct SharedNumbers {
  std::uint32_t words[2];
};

__device__ __forceinline__ int count_units(int columns) {
  return (columns + unit_columns - 1) / unit_columns;
}

template <class T>
__device__ __forceinline__ const std::byte* find_tile(const std::byte* data, int units, int tile) {
  return data +
         std::int64_t{tile} * (units * T::unit_bytes + units / units_that_share * T::shared_bytes);
}

__device__ __forceinline__ void spread_words(uint4 words, std::uint32_t* out) {
  out[0] = words.x;
  out[1] = words.y;
  out[2] = words.z;
  out[3] = words.w;
}

__device__ __forceinline__ void spread_words(uint2 words, std::uint32_t* out) {
  out[0] = words.x;
  out[1] = words.y;
}

/// Element `index` of an array of weights whose elements are 0, 1, 2 or 4 words.
template <int Words>
__device__ __forceinline__ void load_words(const void* array, int index, std::uint32_t* out) {
  if constexpr (Words == 1) {
    out[0] = load_streaming(static_cast<const std::uint32_t*>(array) + index);
  } else if constexpr (Words == 2) {
    spread_words(load_streaming(static_cast<const uint2*>(array) + index), out);
  } else if constexpr (Words == 4) {
    spread_words(load_streaming(static_cast<const uint4*>(array) + index), out);
  }
}

template <class T>
__device__ __forceinline__ Unit load_unit(const std::byte* tile, int index, int lane) {
  const std::byte* from = tile + index * T::unit_bytes;
  Unit unit{};
  load_words<4>(from, lane, unit.codes);
  if constexpr (T::bits == 8) load_words<4>(from, warp_lanes + lane, unit.codes + 4);
  load_words<T::high_bits>(from + T::high_at, lane, unit.high);
  load_words<(T::unit_bytes - T::scales_at) / 32>(from + T::scales_at, lane / 4, unit.scales);
  return unit;
}

template <class T>
__device__ __forceinline__ SharedNumbers load_shared_numbers(const std::byte* tile, int units,
                                                             int index, int lane) {
  SharedNumbers shared{};
  load_words<T::shared_bytes / 32>(tile + units * T::unit_bytes,
                                   index / units_that_share * 8 + lane / 4, shared.words);
  return shared;
}

/// Within a group, the column at which a lane's first or second four values begin.
template <class T>
__device__ __forceinline__ int quartet_column(int lane, int quartet) {
  return T::has_halves ? quartet * 16 + lane % 4 * 4 : lane % 4 * 8 + quartet * 4;
}

/// Bytes 0 and 2, signed, as BF16. The low seven bits fill the fraction of 128, and the sign bit
/// turns the 128 that is subtracted into 256.
__device__ __forceinline__ std::uint32_t bytes_to_bf16(std::uint32_t bytes) {
  return fma_bf16(mask_and_set(bytes, 0x007f007f, 0x43004300), bf16_ones,
                  mask_and_set(bytes, 0x00800080, 0xc300c300));
}

/// The bytes of `level_table` that the low four nibbles name.
__device__ __forceinline__ std::uint32_t look_up_levels(std::uint32_t nibbles) {
  const std::uint32_t low = __byte_perm(0xbfad9881, 0xf6eaddcf, nibbles & 0x7777);
  const std::uint32_t high = __byte_perm(0x26190d01, 0x71594535, nibbles & 0x7777);
  return __byte_perm(low, high, mask_and_set(nibbles >> 1, 0x4444, 0x3210));
}

/// Two neighbouring values before their scale and offset: integers, which BF16 holds exactly.
template <class T>
__device__ __forceinline__ std::uint32_t level_pair(const Unit& unit, int group, int side,
                                                    int pair) {
  const int word = group * 2 + side;
  if constexpr (!T::is_quantized) {
    return unit.codes[word * 4 + pair];
  } else if constexpr (T::bits == 8) {
    return bytes_to_bf16(unit.codes[word * 2 + pair / 2] >> pair % 2 * 8);
  } else if constexpr (T::has_table) {
    return bytes_to_bf16(look_up_levels(unit.codes[word] >> pair / 2 * 16) >> pair % 2 * 8);
  } else {
    std::uint32_t plus_128 = mask_and_set(unit.codes[word] >> pair * 4, 0x000f000f, 0x43004300);
    if constexpr (T::high_bits > 0) {
      const int place = (word * 4 + pair) * T::high_bits;
      const std::uint32_t high = unit.high[place / 16];
      const std::uint32_t moved =
          place % 16 < 4 ? high << (4 - place % 16) : high >> (place % 16 - 4);
      plus_128 = mask_and_set(moved, T::high_bits == 1 ? 0x00100010 : 0x00300030, plus_128);
    }
    constexpr std::uint32_t zero = T::has_offset ? 0 : 1U << (T::bits - 1);
    return fma_bf16(plus_128, bf16_ones, (0xc300 + zero) * 0x10001);
  }
}

/// Number 0 is the scale. Number 1 is the offset, or the scale of the second half.
template <class T>
__device__ __forceinline__ float group_number(const Unit& unit, const SharedNumbers& shared,
                                              int group, int side, int number) {
  if constexpr (T::factors == 0) {
    const std::uint32_t word = unit.scales[group * T::numbers + number % T::numbers];
    return widen_f16(static_cast<std::uint16_t>(word >> side * 16));
  } else {
    const int byte = (group * T::factors + number % T::factors) * 2 + side;
    const auto factor = static_cast<std::int8_t>(unit.scales[byte / 4] >> byte % 4 * 8);
    return widen_f16(static_cast<std::uint16_t>(shared.words[number % T::numbers] >> side * 16)) *
           static_cast<float>(factor);
  }
}

/// The values at `quartet_column`.
template <class T>
__device__ __forceinline__ float4 quartet_values(const Unit& unit, const SharedNumbers& shared,
                                                 int group, int side, int quartet) {
  const float scale = group_number<T>(unit, shared, group, side, T::has_halves ? quartet : 0);
  const float offset = T::has_offset ? group_number<T>(unit, shared, group, side, 1) : 0;
  const std::uint32_t first = level_pair<T>(unit, group, side, quartet * 2);
  const std::uint32_t second = level_pair<T>(unit, group, side, quartet * 2 + 1);
  return make_float4(scale * __uint_as_float(first << 16) + offset,
                     scale * __uint_as_float(first & 0xffff0000) + offset,
                     scale * __uint_as_float(second << 16) + offset,
                     scale * __uint_as_float(second & 0xffff0000) + offset);
}

}  // namespace troupe::cuda
