#pragma once

#include <cstddef>

#include "gpu/cpu/kernels/vector_math.hpp"

// The floating-point product of a panel and a few tokens. Attention uses it too.

namespace troupe::cpu::TROUPE_ISA {

inline constexpr int panel_vectors = panel_rows / lanes;

/// A float for each row of a panel.
struct Column {
  Floats vectors[panel_vectors];
};

struct F32Format {
  using Element = float;
  static Column widen(const Element* from) {
    Column column;
    for (int v = 0; v < panel_vectors; ++v) column.vectors[v] = load(from + v * lanes);
    return column;
  }
};

struct F16Format {
  using Element = std::uint16_t;
  static Column widen(const Element* from) {
    Column column;
    for (int v = 0; v < panel_vectors; ++v) {
      column.vectors[v] = widen_f16(load<Halves>(from + v * lanes));
    }
    return column;
  }
};

struct Bf16Format {
  using Element = std::uint16_t;
  static Column widen(const Element* from) {
#if defined(TROUPE_AVX512)
    const auto slots = load<Halves>(from);
    return {widen_bf16(__builtin_shufflevector(slots, slots, 0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7,
                                               9, 11, 13, 15))};
#else
    Column column;
    for (int v = 0; v < panel_vectors / 2; ++v) {
      const auto pairs = load<Words>(from + 2 * v * lanes);
      column.vectors[v] = as<Floats>(pairs << 16);
      column.vectors[v + panel_vectors / 2] = as<Floats>(pairs & 0xffff0000);
    }
    return column;
#endif
  }
};

/// Memory to fetch during a product, `step` bytes for each column. It need not exist.
struct Prefetch {
  std::uintptr_t address;
  int step;

  Prefetch(const void* base, std::size_t offset, int step_bytes)
      : address(reinterpret_cast<std::uintptr_t>(base) + offset), step(step_bytes) {}

  void next() {
    __builtin_prefetch(reinterpret_cast<const void*>(address));
    address += step;
  }
};

struct NoPrefetch {
  void next() {}
};

template <int Tokens>
struct Sums {
  Column tokens[Tokens] = {};

  /// Adds the products with `depth` columns, in order.
  template <class Format, class Prefetcher>
  [[gnu::always_inline]] void accumulate(const typename Format::Element* panel, const float* inputs,
                                         std::ptrdiff_t stride, int depth, Prefetcher prefetch) {
#pragma GCC unroll 2
    for (std::ptrdiff_t k = 0; k < depth; ++k) {
      prefetch.next();
      const Column weights = Format::widen(panel + k * panel_rows);
      for (int t = 0; t < Tokens; ++t) {
        const Floats input = splat(inputs[t * stride + k]);
        for (int v = 0; v < panel_vectors; ++v) {
          tokens[t].vectors[v] = multiply_add(weights.vectors[v], input, tokens[t].vectors[v]);
        }
      }
    }
  }

  [[gnu::always_inline]] void read(const float* from, std::ptrdiff_t stride) {
    for (int t = 0; t < Tokens; ++t) tokens[t] = F32Format::widen(from + t * stride);
  }

  [[gnu::always_inline]] void write(float* to, std::ptrdiff_t stride) const {
    for (int t = 0; t < Tokens; ++t) {
      for (int v = 0; v < panel_vectors; ++v) {
        store(tokens[t].vectors[v], to + t * stride + v * lanes);
      }
    }
  }
};

/// Covers [first, end) with calls of `body<size>(start)`: whole tiles, then one smaller tile.
template <int Size, class Body>
void for_each_tile(int first, int end, const Body& body) {
  for (; first + Size <= end; first += Size) body.template operator()<Size>(first);
  if constexpr (Size > 1) {
    if (first < end) for_each_tile<Size - 1>(first, end, body);
  }
}

}  // namespace troupe::cpu::TROUPE_ISA
