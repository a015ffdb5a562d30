#pragma once

// The forms in which a product reads 32 columns of a quantised panel. Each gives the v-th vector of
// rows of its `bytes`, which are the weights plus `zero`, and of its scales. `stored_bytes` is what
// it reads of the panel.

#include "gpu/cpu/group_layout.hpp"
#include "gpu/cpu/kernels/panel.hpp"

namespace troupe::cpu::TROUPE_ISA {

/// How the products of a group are summed. The magnitudes of half a block of inputs add up to at
/// most 4 * 181 (see q8.hpp), so 16 bits hold their products with weights of up to 45.
enum class Arithmetic {
  plain,   // In 16 bits; or in 32, like all the others, where the processor has dot products.
  offset,  // The same, plus the offset times the inputs' total.
  halves,  // The same as plain, and each half has a factor.
  wide,    // In 32 bits, for larger weights.
};

consteval Arithmetic arithmetic_of(Scheme scheme) {
  if (scheme.levels == Levels::offset) return Arithmetic::offset;
  if (scheme.levels == Levels::table || scheme.bits == 8) {
    return has_dot_products ? Arithmetic::plain : Arithmetic::wide;
  }
  return scheme.factors == 2 ? Arithmetic::halves : Arithmetic::plain;
}

/// A panel's bytes are their values plus 128.
[[gnu::always_inline]] inline Shorts load_weight_bytes(const void* from) {
  return load<Shorts>(from) ^ (128 - byte_zero) * 0x0101;
}

struct Q8Group {
  static constexpr Arithmetic arithmetic = Arithmetic::plain;
  static constexpr int zero = byte_zero;
  static constexpr int stored_bytes = sizeof(Q8Weights);
  static constexpr bool is_ready = byte_zero == 128;  // Unpacking would only copy it.

  const Q8Weights* block;

  static Q8Group first_of(const void* panel) { return {static_cast<const Q8Weights*>(panel)}; }
  Q8Group operator[](unsigned distance) const { return {block + distance}; }
  Shorts bytes(int quad, int v) const { return load_weight_bytes(&block->quads[quad][v * lanes]); }
  Floats scales(int v) const { return Bf16Format::widen(block->scales).vectors[v]; }
};

struct LevelBytes {
  std::uint8_t bytes[sizeof(Bytes)] = {};

  consteval LevelBytes() {
    for (unsigned i = 0; i < sizeof bytes; ++i) bytes[i] = level_table[i % 16] + byte_zero;
  }
};
inline constexpr LevelBytes level_bytes;

/// A group where it lies, in a panel of group_layout.hpp.
template <Scheme S>
struct PackedGroup {
  static constexpr Arithmetic arithmetic = arithmetic_of(S);
  static constexpr GroupLayout layout{S};
  static constexpr int stored_bytes = layout.block_bytes / layout.block_groups;
  static constexpr bool is_ready = S.bits == 8 && byte_zero == 128;
  static constexpr int zero = S.levels == Levels::offset                 ? 0
                              : S.levels == Levels::table || S.bits == 8 ? byte_zero
                                                                         : 1 << (S.bits - 1);

  const std::byte* panel;
  unsigned index;

  static PackedGroup first_of(const void* start) {
    return {static_cast<const std::byte*>(start), 0};
  }
  PackedGroup operator[](unsigned distance) const { return {panel, index + distance}; }

  [[gnu::always_inline]] Shorts bytes(int quad, int v) const {
    const std::byte* codes = panel + layout.codes(index) + v * sizeof(Shorts);
    const auto plane = [=](int number) {
      return load<Shorts>(codes + number * layout.plane_bytes);
    };
    if (S.bits == 8) return load_weight_bytes(codes + quad * layout.plane_bytes);
    const Shorts low = plane(quad / 2) >> quad % 2 * 4 & 0x0f0f;
    if (S.levels == Levels::table) return look_up(load<Bytes>(level_bytes.bytes), low);
    if (S.bits == 4) return low;
    const int place = quad * (S.bits - 4) % 8;
    const Shorts high = plane(4 + quad * (S.bits - 4) / 8);
    constexpr std::uint16_t mask = S.bits == 5 ? 0x1010 : 0x3030;
    return low | ((place < 4 ? high << (4 - place) : high >> (place - 4)) & mask);
  }

  /// With factors for halves, it is the first half's where sums have 32 bits, and else lacks them.
  [[gnu::always_inline]] Floats scales(int v) const {
    if (S.factors == 0 || (arithmetic == Arithmetic::halves && !has_dot_products)) {
      return shared(0, v);
    }
    return shared(0, v) * factor(0, v);
  }

  /// The offsets; or for halves, the second one's scales, or both factors in 16 bits.
  [[gnu::always_inline]] Floats extra(int v) const {
    if (arithmetic == Arithmetic::offset) {
      return S.factors == 0 ? shared(1, v) : shared(1, v) * factor(1, v);
    }
    if (has_dot_products) return shared(0, v) * factor(1, v);
    return as<Floats>(as<SignedShorts>(factors(v) << (8 - 8 * layout.factor_byte(index, 0))) >> 8);
  }

 private:
  [[gnu::always_inline]] Words factors(int v) const {
    return load<Words>(panel + layout.factor_plane(index) + v * sizeof(Words));
  }

  [[gnu::always_inline]] Floats factor(int which, int v) const {
    const Words raised = factors(v) << (24 - 8 * layout.factor_byte(index, which));
    return __builtin_convertvector(as<Ints>(raised) >> 24, Floats);
  }

  [[gnu::always_inline]] Floats shared(int which, int v) const {
    const std::byte* numbers = panel + layout.block(index) + which * layout.offsets_at;
    return widen_f16(load<Halves>(numbers + v * sizeof(Halves)));
  }
};

struct UnpackedColumns {
  Shorts bytes[q8_quads][panel_vectors];
  Floats scales[panel_vectors];
  Floats extra[panel_vectors];
};

template <Arithmetic A>
struct UnpackedGroup {
  static constexpr Arithmetic arithmetic = A;
  static constexpr int zero = A == Arithmetic::offset ? 0 : byte_zero;

  const UnpackedColumns* columns;

  UnpackedGroup operator[](unsigned distance) const { return {columns + distance}; }
  Shorts bytes(int quad, int v) const { return columns->bytes[quad][v]; }
  Floats scales(int v) const { return columns->scales[v]; }
  Floats extra(int v) const { return columns->extra[v]; }
};

template <class Weights>
[[gnu::always_inline]] inline void unpack(Weights group, UnpackedColumns& out) {
  constexpr Arithmetic arithmetic = Weights::arithmetic;
  constexpr auto raise = static_cast<std::uint8_t>(UnpackedGroup<arithmetic>::zero - Weights::zero);
  for (int v = 0; v < panel_vectors; ++v) {
    Shorts bytes[q8_quads];  // All are read before any is stored, which might change the codes.
#pragma GCC unroll 8
    for (int quad = 0; quad < q8_quads; ++quad) {
      bytes[quad] = as<Shorts>(as<Bytes>(group.bytes(quad, v)) + raise);
    }
#pragma GCC unroll 8
    for (int quad = 0; quad < q8_quads; ++quad) out.bytes[quad][v] = bytes[quad];
    out.scales[v] = group.scales(v);
    if constexpr (arithmetic == Arithmetic::offset || arithmetic == Arithmetic::halves) {
      out.extra[v] = group.extra(v);
    }
  }
}

}  // namespace troupe::cpu::TROUPE_ISA
