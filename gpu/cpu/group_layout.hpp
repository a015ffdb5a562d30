#pragma once

#include <cstddef>

#include "gpu/cpu/kernels.hpp"
#include "gpu/model/groups.hpp"

namespace troupe::cpu {

static_assert(group_values == q8_block, "a group of weights meets one block of inputs");

/// How a panel keeps the groups of a scheme: with the file's own codes and scales, in blocks of one
/// group, or of the eight that share their F16 numbers. A block is
///
///     scales   [panel_rows] F16
///     offsets  [panel_rows] F16, if the scheme has them
///     factors  a plane for every four that a row has
///     codes    `bits` planes for each group
///
/// A plane is a 32-bit word for each row, and a word of codes has a byte for each value of a quad.
/// With 8 bits a plane is a quad. Otherwise plane p has the low nibbles of quads 2p and 2p + 1, and
/// planes 4 and 5 have the bits above those, quad after quad from the lowest bit on.
///
/// These are always inlined, because their callers are compiled for different processors.
struct GroupLayout {
  static constexpr int plane_bytes = 4 * panel_rows;
  static constexpr int offsets_at = 2 * panel_rows;

  int block_groups;
  int factors;
  int factors_at;
  int codes_at;
  int code_bytes;  // Of one group.
  int block_bytes;

  [[gnu::always_inline]] constexpr explicit GroupLayout(Scheme scheme)
      : block_groups(scheme.factors > 0 ? 8 : 1),
        factors(scheme.factors),
        factors_at(scheme.levels == Levels::offset ? 2 * offsets_at : offsets_at),
        codes_at(factors_at + block_groups * factors * panel_rows),
        code_bytes(scheme.bits * plane_bytes),
        block_bytes(codes_at + block_groups * code_bytes) {}

  // The next three are offsets in a panel.

  [[gnu::always_inline]] constexpr std::size_t block(std::size_t group) const {
    return group / block_groups * block_bytes;
  }

  [[gnu::always_inline]] constexpr std::size_t codes(std::size_t group) const {
    return block(group) + codes_at + group % block_groups * code_bytes;
  }

  [[gnu::always_inline]] constexpr std::size_t factor_plane(std::size_t group) const {
    return block(group) + factors_at + group % block_groups * factors / 4 * plane_bytes;
  }

  /// Two factors lie in different halves of their word, as the sums of a group's halves do.
  [[gnu::always_inline]] constexpr int factor_byte(unsigned group, int which) const {
    return static_cast<int>(factors == 2 ? group % 2 + 2 * which : group % 4);
  }
};

/// Writes one row of a panel.
void pack_groups(Scheme scheme, QuadOrder order, std::span<const Group> groups, int row,
                 std::byte* panel);

Group unpack_group(Scheme scheme, QuadOrder order, const std::byte* panel, int row, int index);

}  // namespace troupe::cpu
