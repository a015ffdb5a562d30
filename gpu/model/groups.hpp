#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "gpu/model/tensor.hpp"

// One description of every quantised type: a row is groups of 32 small integer codes, and a scheme
// says which value a code stands for. Nothing beyond this file knows how GGUF arranges the bits.

namespace troupe {

inline constexpr int group_values = 32;

enum class Levels : std::uint8_t {
  centred,  // scale * (code - 2^(bits - 1))
  offset,   // scale * code + offset
  table,    // scale * level_table[code]
};

inline constexpr std::int8_t level_table[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                1,    13,   25,  38,  53,  69,  89,  113};

struct Scheme {
  int bits = 0;
  Levels levels = Levels::centred;
  /// With factors, eight groups share their F16 numbers, and each multiplies them by small integers
  /// of its own: one for the scale, or else two, for the scale and the offset or for each half.
  int factors = 0;
};

struct Group {
  std::uint8_t codes[group_values];
  std::uint16_t scale;   // F16
  std::uint16_t offset;  // F16
  std::int8_t factors[2];
};

/// In the order of `quantized_types`.
inline constexpr Scheme schemes[] = {
    {8, Levels::centred}, {4, Levels::centred},   {4, Levels::offset},    {5, Levels::centred},
    {5, Levels::offset},  {4, Levels::offset, 2}, {5, Levels::offset, 2}, {6, Levels::centred, 2},
    {4, Levels::table},   {4, Levels::table, 1}};
static_assert(std::size(schemes) == quantized_types.size());

/// Of a quantised type.
constexpr Scheme scheme_of(ElementType type) {
  return schemes[static_cast<int>(type) - static_cast<int>(quantized_types.front())];
}

/// Fills `groups` from the start of a row of a quantised type. They are whole blocks.
void read_groups(ElementType type, const std::byte* row, std::span<Group> groups);

/// Writes the 32 values.
void dequantize(const Scheme& scheme, const Group& group, float* out);

/// Rounds a row to Q4_0's scheme, and pads the last group with zeros. A value that is not finite
/// makes its group's scale NaN.
void quantize_q4(std::span<const float> values, Group* groups);

/// For checks: seeded random blocks of a quantised type, whose values lie within about 1/4 of zero.
Tensor arbitrary_blocks(ElementType type, int rows, int columns, std::uint32_t seed);

}  // namespace troupe
