#include "gpu/cpu/group_layout.hpp"

#include <array>
#include <bit>
#include <cstring>

namespace troupe::cpu {
namespace {

using Planes = std::array<std::uint32_t, q8_quads>;
constexpr std::uint32_t each_byte = 0x01010101;

Planes to_quads(const Group& group, QuadOrder order) {
  if (order == QuadOrder::consecutive) return std::bit_cast<Planes>(group.codes);
  using Bytes = std::uint8_t __attribute__((vector_size(16)));
  const auto zip = [](std::array<Bytes, 2> halves) {
    const auto [left, right] = halves;
    return std::array<Bytes, 2>{__builtin_shufflevector(left, right, 0, 16, 1, 17, 2, 18, 3, 19, 4,
                                                        20, 5, 21, 6, 22, 7, 23),
                                __builtin_shufflevector(left, right, 8, 24, 9, 25, 10, 26, 11, 27,
                                                        12, 28, 13, 29, 14, 30, 15, 31)};
  };
  return std::bit_cast<Planes>(zip(zip(std::bit_cast<std::array<Bytes, 2>>(group.codes))));
}

template <int Bits>
Planes to_planes(const Planes& quads) {
  if (Bits == 8) return quads;
  constexpr int high_bits = Bits - 4;
  Planes planes{};
  for (int quad = 0; quad < q8_quads; ++quad) {
    planes[quad / 2] |= (quads[quad] & 15 * each_byte) << quad % 2 * 4;
    const std::uint32_t high = quads[quad] >> 4 & ((1 << high_bits) - 1) * each_byte;
    planes[4 + quad * high_bits / 8] |= high << quad * high_bits % 8;
  }
  return planes;
}

template <int Bits>
void pack_codes(const Planes& quads, std::byte* words) {
  const Planes planes = to_planes<Bits>(quads);
  for (int plane = 0; plane < Bits; ++plane) {
    std::memcpy(words + plane * GroupLayout::plane_bytes, &planes[plane], 4);
  }
}

int unpack_code(int bits, const std::byte* words, int place) {
  const int quad = place / 4;
  const auto field = [&](int first_plane, int width) {
    const int plane = first_plane + quad * width / 8;
    const std::byte byte = words[plane * GroupLayout::plane_bytes + place % 4];
    return std::to_integer<int>(byte) >> quad * width % 8 & ((1 << width) - 1);
  };
  if (bits == 4 || bits == 8) return field(0, bits);
  return field(0, 4) | field(4, bits - 4) << 4;
}

}  // namespace

void pack_groups(Scheme scheme, QuadOrder order, std::span<const Group> groups, int row,
                 std::byte* panel) {
  const GroupLayout layout(scheme);
  // Counting within a block spares the divisions.
  const Group* group = groups.data();
  for (std::byte* block = panel; group != groups.data() + groups.size();
       block += layout.block_bytes) {
    std::memcpy(block + 2 * row, &group->scale, 2);
    if (scheme.levels == Levels::offset) {
      std::memcpy(block + GroupLayout::offsets_at + 2 * row, &group->offset, 2);
    }
    for (int index = 0; index < layout.block_groups; ++index, ++group) {
      for (int which = 0; which < scheme.factors; ++which) {
        block[layout.factor_plane(index) + 4 * row + layout.factor_byte(index, which)] =
            static_cast<std::byte>(group->factors[which]);
      }
      std::byte* words = block + layout.codes_at + index * layout.code_bytes + 4 * row;
      const Planes quads = to_quads(*group, order);
      if (scheme.bits == 4) pack_codes<4>(quads, words);
      if (scheme.bits == 5) pack_codes<5>(quads, words);
      if (scheme.bits == 6) pack_codes<6>(quads, words);
      if (scheme.bits == 8) pack_codes<8>(quads, words);
    }
  }
}

Group unpack_group(Scheme scheme, QuadOrder order, const std::byte* panel, int row, int index) {
  const GroupLayout layout(scheme);
  Group group{.factors = {1, 1}};
  const std::byte* scale = panel + layout.block(index) + 2 * row;
  std::memcpy(&group.scale, scale, 2);
  if (scheme.levels == Levels::offset)
    std::memcpy(&group.offset, scale + GroupLayout::offsets_at, 2);
  for (int which = 0; scheme.factors > 0 && which < 2; ++which) {
    group.factors[which] = static_cast<std::int8_t>(
        panel[layout.factor_plane(index) + 4 * row + layout.factor_byte(index, which)]);
  }
  const std::byte* words = panel + layout.codes(index) + 4 * row;
  for (int i = 0; i < group_values; ++i) {
    group.codes[i] = unpack_code(scheme.bits, words, quad_byte(order, i));
  }
  return group;
}

}  // namespace troupe::cpu
