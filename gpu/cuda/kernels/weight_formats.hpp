#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/cuda/kernel.hpp"

// How weights lie on the device.
//
// Floats are rows, padded with zeros to a multiple of 8 columns.
//
// Quantised weights are tiles of 16 rows. A tile is units of 64 columns, which are two groups; if
// the format has factors, the F16 numbers that four units share follow the last unit. A unit is
// arranged for a warp's matrix product: lane l has four pairs of codes from each group of the rows
// l / 4 and l / 4 + 8, its two sides. In order, a unit holds:
//
//   codes      16 bytes for each lane, [group][side]; with 8 bits, that for each group, [side][2]
//   high bits  4 or 8 bytes for each lane, with 5 or 6 bits
//   numbers    for each l / 4, F16 [group][scale, perhaps offset][side]; or else
//   factors    for each l / 4, int8 [group][factor][side]

namespace troupe::cuda {

/// In the order of ElementType.
enum class WeightFormat : std::int32_t {
  f32,
  f16,
  bf16,
  q8_0,
  q4_0,
  q4_1,
  q5_0,
  q5_1,
  q4_k,
  q5_k,
  q6_k,
  iq4_nl,
  iq4_xs
};

inline constexpr int weight_tile_rows = 16;
inline constexpr int unit_columns = 64;
inline constexpr int units_that_share = 4;
inline constexpr int column_multiple = 8;

struct TileLayout {
  int bits = 0;
  bool has_offset = false;
  bool has_table = false;
  int factors = 0;

  /// Each half of a group has its own scale. A lane then has four columns of each half, and else
  /// eight in a row.
  constexpr bool has_halves() const { return factors == 2 && !has_offset; }
  constexpr int numbers() const { return has_offset ? 2 : 1; }
  constexpr int high_bits() const { return bits % 4; }
  constexpr int high_at() const { return (bits - high_bits()) * 128; }
  constexpr int scales_at() const { return bits * 128; }
  constexpr int unit_bytes() const {
    return scales_at() + (factors > 0 ? 32 * factors : 64 * numbers());
  }
  constexpr int shared_bytes() const { return factors > 0 ? 32 * numbers() : 0; }
};

constexpr TileLayout tile_layout(WeightFormat format) {
  constexpr TileLayout layouts[] = {{32},
                                    {16},
                                    {16},
                                    {8},
                                    {4},
                                    {4, true},
                                    {5},
                                    {5, true},
                                    {4, true, false, 2},
                                    {5, true, false, 2},
                                    {6, false, false, 2},
                                    {4, false, true},
                                    {4, false, true, 1}};
  return layouts[static_cast<int>(format)];
}

constexpr bool is_tiled(WeightFormat format) {
  return format >= WeightFormat::q8_0;
}

}  // namespace troupe::cuda
