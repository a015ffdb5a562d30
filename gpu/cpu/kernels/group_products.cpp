// Products with the panels of gpu/cpu/group_layout.hpp. A few tokens read the codes where they lie.
// For more, a stretch of the panel is first unpacked into bytes. The integer sums are exact either
// way and the float operations are the same, so the results are too.

#include "gpu/cpu/group_layout.hpp"
#include "gpu/cpu/kernels/panel.hpp"

namespace troupe::cpu::TROUPE_ISA {
namespace {

constexpr int stretch_groups = 32;  // Unpacked, they fit the L1 cache.
constexpr int lookahead_bytes = 2048;

/// How the products of a group are summed. The magnitudes of half a block of inputs add up to at
/// most 4 * 181 (see q8.hpp), so 16 bits hold their products with weights of up to 45.
enum class Arithmetic {
  plain,   // In 16 bits.
  offset,  // The same, plus the offset times the inputs' total.
  halves,  // The same as plain, and each half has a factor.
  wide,    // In 32 bits, for larger weights.
};

consteval Arithmetic arithmetic_of(Scheme scheme) {
  if (scheme.levels == Levels::offset) return Arithmetic::offset;
  if (scheme.levels == Levels::table || scheme.bits == 8) return Arithmetic::wide;
  return scheme.factors == 2 ? Arithmetic::halves : Arithmetic::plain;
}

struct RaisedLevels {
  std::uint8_t bytes[sizeof(Bytes)] = {};

  consteval RaisedLevels() {
    for (unsigned i = 0; i < sizeof bytes; ++i) bytes[i] = level_table[i % 16] + 128;
  }
};
constexpr RaisedLevels raised_levels;

/// One group of a panel. Like UnpackedGroup, it gives the v-th vector of rows of each thing.
template <Scheme S>
struct PackedGroup {
  static constexpr Arithmetic arithmetic = arithmetic_of(S);
  static constexpr GroupLayout layout{S};
  /// Where there is no offset, `bytes` are the weights plus 2 to this power.
  static constexpr int zero_power = S.levels == Levels::table ? 7 : S.bits - 1;

  const std::byte* panel;
  unsigned index;

  PackedGroup operator[](unsigned distance) const { return {panel, index + distance}; }

  [[gnu::always_inline]] Shorts bytes(int quad, int v) const {
    const std::byte* codes = panel + layout.codes(index) + v * sizeof(Shorts);
    const auto plane = [=](int number) {
      return load<Shorts>(codes + number * layout.plane_bytes);
    };
    if (S.bits == 8) return plane(quad);
    const Shorts low = plane(quad / 2) >> quad % 2 * 4 & 0x0f0f;
    if (S.levels == Levels::table) return look_up(load<Bytes>(raised_levels.bytes), low);
    if (S.bits == 4) return low;
    const int place = quad * (S.bits - 4) % 8;
    const Shorts high = plane(4 + quad * (S.bits - 4) / 8);
    constexpr std::uint16_t mask = S.bits == 5 ? 0x1010 : 0x3030;
    return low | ((place < 4 ? high << (4 - place) : high >> (place - 4)) & mask);
  }

  [[gnu::always_inline]] Floats scales(int v) const { return number(0, v); }
  [[gnu::always_inline]] Floats offsets(int v) const { return number(1, v); }

  [[gnu::always_inline]] Shorts half_factors(int v) const {
    return as<Shorts>(
        as<SignedShorts>(as<Shorts>(factors(v) << (8 - 8 * layout.factor_byte(index, 0)))) >> 8);
  }

 private:
  [[gnu::always_inline]] Words factors(int v) const {
    return load<Words>(panel + layout.factor_plane(index) + v * sizeof(Words));
  }

  [[gnu::always_inline]] Floats number(int which, int v) const {
    const std::byte* numbers = panel + layout.block(index) + which * layout.offsets_at;
    const Floats shared = widen_f16(load<Halves>(numbers + v * sizeof(Halves)));
    if (S.factors == 0 || arithmetic == Arithmetic::halves) return shared;
    const Ints factor = as<Ints>(factors(v) << (24 - 8 * layout.factor_byte(index, which))) >> 24;
    return shared * __builtin_convertvector(factor, Floats);
  }
};

struct UnpackedColumns {
  Shorts bytes[q8_quads][panel_vectors];
  Floats scales[panel_vectors];
  Words extra[panel_vectors];  // Offsets, or the factors of halves.
};

template <Arithmetic A>
struct UnpackedGroup {
  static constexpr Arithmetic arithmetic = A;
  static constexpr int zero_power = 7;

  const UnpackedColumns* columns;

  UnpackedGroup operator[](unsigned distance) const { return {columns + distance}; }
  Shorts bytes(int quad, int v) const { return columns->bytes[quad][v]; }
  Floats scales(int v) const { return columns->scales[v]; }
  Floats offsets(int v) const { return as<Floats>(columns->extra[v]); }
  Shorts half_factors(int v) const { return as<Shorts>(columns->extra[v]); }
};

template <Scheme S>
void unpack(PackedGroup<S> group, UnpackedColumns& out) {
  constexpr Arithmetic arithmetic = group.arithmetic;
  constexpr std::uint16_t raise =
      arithmetic == Arithmetic::offset ? 0 : 0x0101 * (128 - (1 << group.zero_power));
  for (int v = 0; v < panel_vectors; ++v) {
#pragma GCC unroll 8
    for (int quad = 0; quad < q8_quads; ++quad) out.bytes[quad][v] = group.bytes(quad, v) + raise;
    out.scales[v] = group.scales(v);
    if constexpr (arithmetic == Arithmetic::offset) out.extra[v] = as<Words>(group.offsets(v));
    if constexpr (arithmetic == Arithmetic::halves) out.extra[v] = as<Words>(group.half_factors(v));
  }
}

/// What cancels the constant that was added to the weights.
template <class Weights>
[[gnu::always_inline]] inline auto initial_dot(const Q8Inputs& inputs) {
  if constexpr (Weights::arithmetic == Arithmetic::wide) {
    return as<Ints>(as<Words>(add_halves(repeat_word(inputs.negated_sums))) << Weights::zero_power);
  } else if constexpr (Weights::arithmetic == Arithmetic::offset) {
    return Shorts{};
  } else if constexpr (Weights::zero_power == 7) {
    return repeat_word(inputs.offsets);
  } else {
    return repeat_word(inputs.negated_sums) << Weights::zero_power;
  }
}

template <class Weights, class Dot>
[[gnu::always_inline]] inline Floats finish_dot(Weights weights, int v, Dot dot) {
  if constexpr (Weights::arithmetic == Arithmetic::wide) {
    return __builtin_convertvector(dot, Floats);
  } else if constexpr (Weights::arithmetic == Arithmetic::halves) {
    return __builtin_convertvector(weigh_halves(dot, weights.half_factors(v)), Floats);
  } else {
    return __builtin_convertvector(add_halves(dot), Floats);
  }
}

/// The groups [first, first + count) of a product. It continues the sums of those before.
struct Stretch {
  const Product& product;
  int first;
  int count;
  Prefetch prefetch;  // For each quad.
};

template <int Tokens, class Weights>
[[gnu::noinline]] void multiply_group_tile(Weights groups, const Stretch& stretch,
                                           std::ptrdiff_t token) {
  const Product& product = stretch.product;
  const std::ptrdiff_t depth = product.depth;
  const Q8Inputs* inputs =
      static_cast<const Q8Inputs*>(product.inputs) + token * depth + stretch.first;
  float* out = product.out + token * product.out_stride;
  Prefetch prefetch = stretch.prefetch;
  Sums<Tokens> sums;
  if (stretch.first > 0) sums.read(out, product.out_stride);
  for (int index = 0; index < stretch.count; ++index, ++inputs) {
    const Weights weights = groups[index];
    decltype(initial_dot<Weights>(*inputs)) dots[Tokens][panel_vectors];
    for (int t = 0; t < Tokens; ++t) {
      for (auto& dot : dots[t]) dot = initial_dot<Weights>(inputs[t * depth]);
    }
#pragma GCC unroll 8
    for (int quad = 0; quad < q8_quads; ++quad) {
      prefetch.next();
      Shorts bytes[panel_vectors];
      for (int v = 0; v < panel_vectors; ++v) bytes[v] = weights.bytes(quad, v);
      for (int t = 0; t < Tokens; ++t) {
        const Shorts input = repeat_word(inputs[t * depth].quads[quad]);
        for (int v = 0; v < panel_vectors; ++v) {
          dots[t][v] = add_byte_products(bytes[v], input, dots[t][v]);
        }
      }
    }
    for (int t = 0; t < Tokens; ++t) {
      const Q8Inputs& input = inputs[t * depth];
      for (int v = 0; v < panel_vectors; ++v) {
        Floats& sum = sums.tokens[t].vectors[v];
        sum = multiply_add(finish_dot(weights, v, dots[t][v]),
                           weights.scales(v) * splat(input.scale), sum);
        if constexpr (Weights::arithmetic == Arithmetic::offset) {
          sum = multiply_add(weights.offsets(v), splat(input.total), sum);
        }
      }
    }
  }
  sums.write(out, product.out_stride);
}

template <int Size, class Weights>
void multiply_stretch(Weights groups, const Stretch& stretch) {
  for_each_tile<Size>(0, stretch.product.tokens, [&]<int Tokens>(int token) {
    multiply_group_tile<Tokens>(groups, stretch, token);
  });
}

template <Scheme S>
void multiply_scheme(const Product& product) {
  constexpr GroupLayout layout(S);
  constexpr int quad_bytes = layout.block_bytes / layout.block_groups / q8_quads;
  const PackedGroup<S> groups{static_cast<const std::byte*>(product.panel), 0};
  if (product.tokens <= packed_tile) {
    const Prefetch prefetch(groups.panel, lookahead_bytes, quad_bytes);
    multiply_stretch<packed_tile>(groups, {product, 0, product.depth, prefetch});
    return;
  }
  UnpackedColumns unpacked[stretch_groups];
  for (int first = 0; first < product.depth; first += stretch_groups) {
    const int count = least(stretch_groups, product.depth - first);
    for (int i = 0; i < count; ++i) unpack(groups[first + i], unpacked[i]);
    // The next stretch, of this panel or the next, arrives while this one is multiplied.
    const Prefetch prefetch(groups.panel, layout.block(first + count), quad_bytes);
    multiply_stretch<q8_tile>(UnpackedGroup<arithmetic_of(S)>{unpacked},
                              {product, first, count, prefetch});
  }
}

template <std::size_t... Index>
void multiply_any(Scheme scheme, const Product& product, std::index_sequence<Index...>) {
  const auto is = [=](Scheme other) {
    return scheme.bits == other.bits && scheme.levels == other.levels &&
           scheme.factors == other.factors;
  };
  ((is(schemes[Index]) ? multiply_scheme<schemes[Index]>(product) : void()), ...);
}

}  // namespace

void multiply_groups(const Scheme& scheme, const Product& product) {
  multiply_any(scheme, product, std::make_index_sequence<sizeof schemes / sizeof(Scheme)>());
}

}  // namespace troupe::cpu::TROUPE_ISA
