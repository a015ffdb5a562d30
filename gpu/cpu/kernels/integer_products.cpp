// Products with quantised panels. A few tokens read the codes where they lie. For more, a stretch
// of the panel is first unpacked into bytes. The integer sums are exact either way and the float
// operations are the same, so the results are too.
//
// This is the only file that an instruction set with dot products compiles; it takes the other
// kernels from the set TROUPE_BASE_ISA.

#include "gpu/cpu/kernels/integer_weights.hpp"

namespace troupe::cpu::TROUPE_ISA {
namespace {

constexpr int stretch_groups = 32;  // Unpacked, they fit the L1 cache.
constexpr int lookahead_bytes = 2048;
constexpr int line_bytes = 64;

#if defined(TROUPE_DOT_PRODUCTS)

/// Two parts are the halves of a block.
template <class Weights>
constexpr int parts_of = Weights::arithmetic == Arithmetic::halves ? 2 : 1;

/// What cancels the constant that was added to the weights.
template <class Weights>
[[gnu::always_inline]] inline Ints initial_dot(const Q8Inputs& inputs, int part) {
  if constexpr (Weights::zero == 0) {
    return Ints{};
  } else {
    const auto whole = as<Ints>(repeat_word(inputs.offsets));
    const auto first = as<Ints>(repeat_word(inputs.negated_sums));
    const Ints offsets = parts_of<Weights> == 1 ? whole : part == 0 ? first : whole - first;
    return offsets >> __builtin_ctz(128 / Weights::zero);
  }
}

template <class Weights>
[[gnu::always_inline]] inline Ints finish_dot(Weights /*weights*/, int /*v*/, Ints dot) {
  return dot;
}

using BlockBytes = std::uint8_t __attribute__((vector_size(q8_block)));

template <std::size_t... Index>
void make_consecutive(std::uint32_t* quads, std::index_sequence<Index...>) {
  BlockBytes bytes;
  __builtin_memcpy(&bytes, quads, sizeof bytes);
  bytes = __builtin_shufflevector(bytes, bytes, quad_byte(QuadOrder::interleaved, Index)...);
  __builtin_memcpy(quads, &bytes, sizeof bytes);
}

void adapt_inputs(Q8Inputs* blocks, int count) {
  for (Q8Inputs* block = blocks; block != blocks + count; ++block) {
    make_consecutive(block->quads, std::make_index_sequence<q8_block>());
    const int first = 128 * static_cast<std::int16_t>(block->negated_sums);
    block->offsets = first + 128 * static_cast<std::int16_t>(block->negated_sums >> 16);
    block->negated_sums = first;
  }
}

void adapt_weights(Q8Weights* blocks, int count, int row) {
  for (Q8Weights* block = blocks; block != blocks + count; ++block) {
    std::uint32_t quads[q8_quads];
    for (int quad = 0; quad < q8_quads; ++quad) quads[quad] = block->quads[quad][row];
    make_consecutive(quads, std::make_index_sequence<q8_block>());
    for (int quad = 0; quad < q8_quads; ++quad) block->quads[quad][row] = quads[quad];
  }
}

#else

template <class Weights>
constexpr int parts_of = 1;

template <class Weights>
[[gnu::always_inline]] inline auto initial_dot(const Q8Inputs& inputs, int /*part*/) {
  if constexpr (Weights::arithmetic == Arithmetic::wide) {
    return add_halves(repeat_word(inputs.negated_sums)) * Weights::zero;
  } else if constexpr (Weights::zero == 128) {
    return repeat_word(inputs.offsets);
  } else {
    return repeat_word(inputs.negated_sums) * std::uint16_t{Weights::zero};
  }
}

template <class Weights, class Dot>
[[gnu::always_inline]] inline Ints finish_dot(Weights weights, int v, Dot dot) {
  if constexpr (Weights::arithmetic == Arithmetic::wide) {
    return dot;
  } else if constexpr (Weights::arithmetic == Arithmetic::halves) {
    return weigh_halves(dot, as<Shorts>(weights.extra(v)));
  } else {
    return add_halves(dot);
  }
}

void adapt_inputs(Q8Inputs* /*blocks*/, int /*count*/) {}
void adapt_weights(Q8Weights* /*blocks*/, int /*count*/, int /*row*/) {}

#endif

/// Adds to the sums the products of one part of a group.
template <int Part, int Tokens, class Weights>
[[gnu::always_inline]] inline void add_part(Weights weights, const Q8Inputs* inputs,
                                            Sums<Tokens>& sums) {
  constexpr int quads = q8_quads / parts_of<Weights>;
  decltype(initial_dot<Weights>(*inputs, Part)) dots[Tokens][panel_vectors];
  for (int t = 0; t < Tokens; ++t) {
    for (auto& dot : dots[t]) dot = initial_dot<Weights>(inputs[t], Part);
  }
#pragma GCC unroll 8
  for (int quad = Part * quads; quad < (Part + 1) * quads; ++quad) {
    Shorts bytes[panel_vectors];
    for (int v = 0; v < panel_vectors; ++v) bytes[v] = weights.bytes(quad, v);
    for (int t = 0; t < Tokens; ++t) {
      for (int v = 0; v < panel_vectors; ++v) {
        dots[t][v] = add_quad_products(bytes[v], inputs[t].quads, quad, dots[t][v]);
      }
    }
  }
  for (int v = 0; v < panel_vectors; ++v) {
    Floats scales = weights.scales(v);
    if constexpr (Part == 1) scales = weights.extra(v);
    for (int t = 0; t < Tokens; ++t) {
      const auto dot = __builtin_convertvector(finish_dot(weights, v, dots[t][v]), Floats);
      Floats& sum = sums.tokens[t].vectors[v];
      sum = multiply_add(dot, scales * splat(inputs[t].scale), sum);
      if constexpr (Weights::arithmetic == Arithmetic::offset) {
        sum = multiply_add(weights.extra(v), splat(inputs[t].total), sum);
      }
    }
  }
}

/// The groups [first, first + count) of a product. It continues the sums of those before.
struct Stretch {
  const Product& product;
  int first;
  int count;
  Prefetch prefetch;
  int prefetches;  // For each group of each tile. With none, a tile fetches ahead of its reads.
};

template <int Tokens, class Weights>
[[gnu::noinline]] void multiply_tile(Weights groups, Stretch& stretch, std::ptrdiff_t token) {
  const Product& product = stretch.product;
  const Q8Inputs* inputs = static_cast<const Q8Inputs*>(product.inputs) + token * product.depth +
                           std::ptrdiff_t{stretch.first} * Tokens;
  float* out = product.out + token * product.out_stride;
  Prefetch prefetch = stretch.prefetch;
  Sums<Tokens> sums;
  if (stretch.first > 0) sums.read(out, product.out_stride);
  for (int index = 0; index < stretch.count; ++index, inputs += Tokens) {
    if (stretch.prefetches == 0) {
      for (int i = 0; i < Weights::stored_bytes; i += line_bytes) {
        __builtin_prefetch(reinterpret_cast<const void*>(prefetch.address + i));
      }
      prefetch.address += Weights::stored_bytes;
    }
    for (int i = stretch.prefetches; i > 0; --i) prefetch.next();
    add_part<0>(groups[index], inputs, sums);
    if constexpr (parts_of<Weights> == 2) add_part<1>(groups[index], inputs, sums);
  }
  stretch.prefetch = prefetch;
  sums.write(out, product.out_stride);
}

template <int Size, class Weights>
void multiply_stretch(Weights groups, Stretch stretch) {
  for_each_tile<Size>(0, stretch.product.tokens, [&]<int Tokens>(int token) {
    multiply_tile<Tokens>(groups, stretch, token);
  });
}

Stretch for_one_tile(const Product& product) {
  return {product, 0, product.depth, Prefetch(product.panel, lookahead_bytes, 0), 0};
}

/// As many weights as the stretch has, from `ahead` bytes into the panel on, arrive meanwhile. All
/// tiles share that work, so that memory is busy for as long as the processor is.
Stretch for_many_tiles(const Product& product, int first, int count, int group_bytes,
                       std::size_t ahead) {
  const int tiles = (product.tokens + q8_tile - 1) / q8_tile;
  const int share = (group_bytes + tiles - 1) / tiles;
  const int prefetches = (share + line_bytes - 1) / line_bytes;
  const int step = (share + prefetches - 1) / prefetches;
  return {product, first, count, Prefetch(product.panel, ahead, step), prefetches};
}

template <class Weights>
void multiply_panel(Weights groups, const Product& product) {
  constexpr int bytes = Weights::stored_bytes;
  if constexpr (Weights::is_ready) {
    const std::size_t next_panel = std::size_t{bytes} * product.depth;
    multiply_stretch<q8_tile>(groups,
                              product.tokens <= q8_tile
                                  ? for_one_tile(product)
                                  : for_many_tiles(product, 0, product.depth, bytes, next_panel));
  } else if (product.tokens <= packed_tile) {
    multiply_stretch<packed_tile>(groups, for_one_tile(product));
  } else {
    UnpackedColumns unpacked[stretch_groups];
    for (int first = 0; first < product.depth; first += stretch_groups) {
      const int count = least(stretch_groups, product.depth - first);
      for (int i = 0; i < count; ++i) unpack(groups[first + i], unpacked[i]);
      const std::size_t ahead = std::size_t{bytes} * (first + least(stretch_groups, product.depth));
      multiply_stretch<q8_tile>(UnpackedGroup<Weights::arithmetic>{unpacked},
                                for_many_tiles(product, first, count, bytes, ahead));
    }
  }
}

void multiply_q8(const Product& product) {
  multiply_panel(Q8Group{static_cast<const Q8Weights*>(product.panel)}, product);
}

template <Scheme S>
void multiply_scheme(const Product& product) {
  multiply_panel(PackedGroup<S>{static_cast<const std::byte*>(product.panel), 0}, product);
}

template <std::size_t... Index>
void multiply_any(Scheme scheme, const Product& product, std::index_sequence<Index...>) {
  const auto is = [=](Scheme other) {
    return scheme.bits == other.bits && scheme.levels == other.levels &&
           scheme.factors == other.factors;
  };
  ((is(schemes[Index]) ? multiply_scheme<schemes[Index]>(product) : void()), ...);
}

void multiply_groups(const Scheme& scheme, const Product& product) {
  multiply_any(scheme, product, std::make_index_sequence<sizeof schemes / sizeof(Scheme)>());
}

void quantize_inputs(const float* values, int count, int tokens, Q8Inputs* out) {
  for (std::ptrdiff_t t = 0; t < tokens; ++t) {
    TROUPE_BASE_ISA::quantize_token(values + t * count, count, out + t, tokens);
  }
  adapt_inputs(out, (count + q8_block - 1) / q8_block * tokens);
}

void quantize_weights(const float* values, int count, int row, Q8Weights* panel) {
  TROUPE_BASE_ISA::quantize_row(values, count, row, panel);
  adapt_weights(panel, (count + q8_block - 1) / q8_block, row);
}

constinit const ProductKernels product_kernels = {
    .tile_tokens = q8_tile,
    .quad_order = has_dot_products ? QuadOrder::consecutive : QuadOrder::interleaved,
    .multiply_f32 = TROUPE_BASE_ISA::multiply_f32,
    .multiply_f16 = TROUPE_BASE_ISA::multiply_f16,
    .multiply_bf16 = TROUPE_BASE_ISA::multiply_bf16,
    .multiply_q8 = multiply_q8,
    .multiply_groups = multiply_groups,
    .quantize_inputs = quantize_inputs,
    .quantize_weights = quantize_weights,
};

}  // namespace

constinit const Kernels kernels = {isa_name, product_kernels, TROUPE_BASE_ISA::attention_kernels,
                                   TROUPE_BASE_ISA::row_kernels};

}  // namespace troupe::cpu::TROUPE_ISA
