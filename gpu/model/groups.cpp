#include "gpu/model/groups.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace troupe {
namespace {

using Bytes = std::uint8_t __attribute__((vector_size(16)));
constexpr int half_group = group_values / 2;
constexpr int q6_k_scale_at = 208;

template <class Value>
Value read_as(const std::byte* from) {
  Value value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

int byte_at(const std::byte* from, int index) {
  return std::to_integer<int>(from[index]);
}

void set_half(Group& group, int half, Bytes codes) {
  std::memcpy(group.codes + half * half_group, &codes, sizeof codes);
}

/// 16 in each byte whose bit is set.
Bytes fifth_bits(std::uint32_t bits) {
  using Longs = std::uint64_t __attribute__((vector_size(16)));
  constexpr std::uint64_t every_byte = 0x0101010101010101;
  const Longs spread = {(bits & 255) * every_byte, (bits >> 8 & 255) * every_byte};
  return std::bit_cast<Bytes>(std::bit_cast<Bytes>(spread & 0x8040201008040201) != 0) & 16;
}

/// Low nibbles are the first half and high nibbles the second.
void read_nibbles(const std::byte* from, std::uint32_t high_bits, Group& group) {
  const auto nibbles = read_as<Bytes>(from);
  set_half(group, 0, (nibbles & 15) | fifth_bits(high_bits));
  set_half(group, 1, nibbles >> 4 | fifth_bits(high_bits >> half_group));
}

/// A scale, perhaps an offset, perhaps 32 fifth bits, then the codes.
void read_small_block(const Scheme& scheme, const std::byte* block, Group& group) {
  const bool has_offset = scheme.levels == Levels::offset;
  group.scale = read_as<std::uint16_t>(block);
  group.offset = has_offset ? read_as<std::uint16_t>(block + 2) : 0;
  group.factors[0] = group.factors[1] = 1;
  const std::byte* rest = block + (has_offset ? 4 : 2);
  if (scheme.bits == 4) read_nibbles(rest, 0, group);
  if (scheme.bits == 5) read_nibbles(rest + 4, read_as<std::uint32_t>(rest), group);
  for (int half = 0; scheme.bits == 8 && half < 2; ++half) {
    set_half(group, half, read_as<Bytes>(rest + half * half_group) ^ 128);
  }
}

/// Q4_K and Q5_K: a scale, a negated offset, sixteen 6-bit factors, perhaps 256 fifth bits, and
/// nibbles that two groups share.
void read_offset_block(int bits, const std::byte* block, int index, Group& group) {
  group.scale = read_as<std::uint16_t>(block);
  group.offset = read_as<std::uint16_t>(block + 2) ^ 0x8000;
  for (int which = 0; which < 2; ++which) {
    const int own = byte_at(block, 4 + 4 * which + index % 4);
    const int shared = byte_at(block, 12 + index % 4) >> 4 * which & 15;
    group.factors[which] = static_cast<std::int8_t>(index < 4 ? own & 63 : shared | own >> 6 << 4);
  }
  const std::byte* nibbles = block + (bits == 5 ? 48 : 16) + index / 2 * group_values;
  for (int half = 0; half < 2; ++half) {
    Bytes codes = read_as<Bytes>(nibbles + half * half_group) >> index % 2 * 4 & 15;
    if (bits == 5) codes |= (read_as<Bytes>(block + 16 + half * half_group) >> index & 1) << 4;
    set_half(group, half, codes);
  }
}

/// 128 bytes of nibbles, 64 of high pairs of bits, sixteen factors, then the scale.
void read_q6_k(const std::byte* block, int index, Group& group) {
  group.scale = read_as<std::uint16_t>(block + q6_k_scale_at);
  group.offset = 0;
  std::memcpy(group.factors, block + 192 + 2 * index, 2);
  const std::byte* nibbles = block + index / 4 * 64 + index % 2 * group_values;
  const std::byte* pairs = block + 128 + index / 4 * group_values;
  for (int half = 0; half < 2; ++half) {
    const Bytes low = read_as<Bytes>(nibbles + half * half_group) >> index % 4 / 2 * 4 & 15;
    const Bytes high = read_as<Bytes>(pairs + half * half_group) >> index % 4 * 2 & 3;
    set_half(group, half, low | high << 4);
  }
}

/// A scale, the factors' high pairs of bits, their nibbles, then the codes.
void read_iq4_xs(const std::byte* block, int index, Group& group) {
  group.scale = read_as<std::uint16_t>(block);
  group.offset = 0;
  const int high = read_as<std::uint16_t>(block + 2) >> 2 * index & 3;
  const int low = byte_at(block, 4 + index / 2) >> index % 2 * 4 & 15;
  group.factors[0] = group.factors[1] = static_cast<std::int8_t>((high << 4 | low) - 32);
  read_nibbles(block + 8 + index * half_group, 0, group);
}

using Quartet = float __attribute__((vector_size(16)));
constexpr int quartets = group_values / 4;

/// Rounds to an integer from -8 to 7. NaN becomes -8.
Quartet nearest_q4(Quartet values) {
  constexpr float shift = 0x1.8p23F;
  values = values > -8.0F ? values : Quartet{} - 8;
  values = values < 7.0F ? values : Quartet{} + 7;
  return values + shift - shift;
}

float total(Quartet values) {
  return values[0] + values[1] + (values[2] + values[3]);
}

/// Tries a few places for the most extreme value, fits a scale to each rounding by least squares,
/// and keeps the one that leaves the least error.
float best_q4_scale(const Quartet* values, float extreme) {
  float best_scale = extreme / -8;
  float best_fit = 0;
  for (const float place : {-8.0F, -8.6F, -7.4F, 7.0F}) {
    Quartet products{}, squares{};
    for (int i = 0; i < quartets; ++i) {
      const Quartet levels = nearest_q4(values[i] * (place / extreme));
      products += levels * values[i];
      squares += levels * levels;
    }
    const float scale = total(products) / std::max(total(squares), 1.0F);
    const float fit = scale * total(products);
    if (std::isnan(fit)) return fit;
    if (fit > best_fit) best_scale = scale, best_fit = fit;
  }
  return best_scale;
}

Group nearest_q4_group(std::span<const float> values) {
  Quartet padded[quartets] = {};
  std::memcpy(padded, values.data(), values.size_bytes());
  Quartet lows{}, highs{};
  for (const Quartet quartet : padded) {
    lows = quartet < lows ? quartet : lows;
    highs = quartet > highs ? quartet : highs;
  }
  const float low = std::min({lows[0], lows[1], lows[2], lows[3]});
  const float high = std::max({highs[0], highs[1], highs[2], highs[3]});
  constexpr float negligible = 1e-20F;  // Its scale is zero in F16, and it may be divided by.
  const float extreme = -low > std::max(high, negligible) ? low : std::max(high, negligible);
  const float best = best_q4_scale(padded, extreme);

  Group group{.scale = to_f16(std::isinf(best) ? NAN : best), .offset = 0, .factors = {1, 1}};
  const float scale = from_f16(group.scale);
  const float inverse = scale == 0 ? 0 : 1 / scale;
  for (Quartet& quartet : padded) quartet = nearest_q4(quartet * inverse) + 8;
  float codes[group_values];
  std::memcpy(codes, padded, sizeof codes);
  for (int i = 0; i < group_values; ++i) group.codes[i] = static_cast<std::uint8_t>(codes[i]);
  return group;
}

}  // namespace

void read_groups(ElementType type, const std::byte* row, std::span<Group> groups) {
  const Scheme scheme = scheme_of(type);
  const int block_groups = block_values(type) / group_values;
  const int stride = block_bytes(type);
  for (Group* next = groups.data(); next != groups.data() + groups.size(); row += stride) {
    for (int index = 0; index < block_groups; ++index, ++next) {
      if (scheme.factors == 0) {
        read_small_block(scheme, row, *next);
      } else if (scheme.levels == Levels::offset) {
        read_offset_block(scheme.bits, row, index, *next);
      } else if (scheme.levels == Levels::centred) {
        read_q6_k(row, index, *next);
      } else {
        read_iq4_xs(row, index, *next);
      }
    }
  }
}

void dequantize(const Scheme& scheme, const Group& group, float* __restrict out) {
  const float scale = from_f16(group.scale);
  const float first = scale * static_cast<float>(group.factors[0]);
  if (scheme.levels == Levels::offset) {
    const float offset = from_f16(group.offset) * static_cast<float>(group.factors[1]);
    for (int i = 0; i < group_values; ++i) {
      out[i] = first * static_cast<float>(group.codes[i]) + offset;
    }
  } else if (scheme.levels == Levels::table) {
    for (int i = 0; i < group_values; ++i) {
      out[i] = first * static_cast<float>(level_table[group.codes[i]]);
    }
  } else {
    const int zero = 1 << (scheme.bits - 1);
    for (int half = 0; half < 2; ++half, out += half_group) {
      const float step = scale * static_cast<float>(group.factors[half]);
      const std::uint8_t* codes = group.codes + half * half_group;
      for (int i = 0; i < half_group; ++i) out[i] = step * static_cast<float>(codes[i] - zero);
    }
  }
}

void quantize_q4(std::span<const float> values, Group* groups) {
  for (std::size_t first = 0; first < values.size(); first += group_values) {
    const auto count = std::min<std::size_t>(group_values, values.size() - first);
    *groups++ = nearest_q4_group(values.subspan(first, count));
  }
}

Tensor arbitrary_blocks(ElementType type, int rows, int columns, std::uint32_t seed) {
  const auto next = [&] { return (seed = seed * 1664525 + 1013904223) >> 24; };
  Tensor tensor{type, rows, columns};
  const auto bytes = std::make_shared<std::vector<std::byte>>(rows * tensor.row_bytes());
  for (std::byte& byte : *bytes) byte = static_cast<std::byte>(next());

  const Scheme scheme = scheme_of(type);
  const int largest =
      (scheme.levels == Levels::table ? 256 : 1 << scheme.bits) * (scheme.factors > 0 ? 64 : 1);
  const auto set_number = [&](std::size_t at, int divisor) {
    const std::uint16_t bits =
        to_f16((static_cast<float>(next()) - 128) / 512 / static_cast<float>(divisor));
    std::memcpy(&(*bytes)[at], &bits, sizeof bits);
  };
  for (std::size_t block = 0; block < bytes->size(); block += block_bytes(type)) {
    set_number(block + (type == ElementType::q6_k ? q6_k_scale_at : 0), largest);
    if (scheme.levels == Levels::offset) set_number(block + 2, largest >> (scheme.bits - 1));
  }
  tensor.data = {bytes, bytes->data()};
  return tensor;
}

}  // namespace troupe
