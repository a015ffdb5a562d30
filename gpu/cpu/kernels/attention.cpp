#include "gpu/cpu/kernels/panel.hpp"
#include "gpu/model/config.hpp"

namespace troupe::cpu::TROUPE_ISA {
namespace {

constexpr int panel_elements = panel_rows * panel_rows;
constexpr float minus_infinity = -__builtin_inff();

/// Turns a row's scores into weights, and starts its partial result.
void soften(float* scores, int skipped, int keys, int padded_dim, float* partial) {
  for (int i = 0; i < skipped; ++i) scores[i] = minus_infinity;
  for (int i = keys; i % lanes != 0; ++i) scores[i] = minus_infinity;
  Floats peaks = splat(minus_infinity);
  for (int i = 0; i < keys; i += lanes) peaks = greatest(load(scores + i), peaks);
  const float peak = lane_max(peaks);
  Floats sums{};
  for (int i = 0; i < keys; i += lanes) {
    const Floats weights = exp_nonpositive(load(scores + i) - peak);
    store(weights, scores + i);
    sums += weights;
  }
  for (int i = 0; i < padded_dim; i += lanes) store(Floats{}, partial + i);
  partial[padded_dim] = peak;
  partial[padded_dim + 1] = lane_sum(sums);
}

/// A few rows of `attend_tile`'s arguments.
struct Rows {
  const float* queries;
  const int* key_counts;
  const int* skip_counts;
  int count;
  float* partials;
  float* scores;  // [count][tile_positions]

  int most_keys() const { return key_counts[count - 1]; }
};

/// Pages lie anywhere, so the next block's keys and values are fetched while reading these keys.
Prefetch next_block(const KvTile& tile, int page) {
  return {tile.blocks[page + 1], 0, 2 * panel_rows * sizeof(std::uint16_t)};
}

const std::uint16_t* value_panel(const KvTile& tile, int page, int panel) {
  return tile.blocks[page] + tile.head_dim * panel_rows + panel * panel_elements;
}

void widen_columns(const std::uint16_t* in, int columns, float* out) {
  for (int i = 0; i < columns * panel_rows; i += lanes) {
    store(widen_f16(load<Halves>(in + i)), out + i);
  }
}

/// Scores a whole page, so positions that hold no key get anything, NaN included.
template <class Format, int Count>
[[gnu::noinline]] void score(const typename Format::Element* keys, const float* queries,
                             int head_dim, Prefetch prefetch, float* scores) {
  Sums<Count> sums;
  sums.template accumulate<Format>(keys, queries, head_dim, head_dim, prefetch);
  sums.write(scores, tile_positions);
}

/// Adds the weighted values of `positions` positions to 16 of each row's partial values.
template <int Count>
[[gnu::noinline]] void weigh(const float* values, const float* weights, int positions,
                             float* partials, int stride) {
  Sums<Count> sums;
  sums.read(partials, stride);
  sums.template accumulate<F32Format>(values, weights, tile_positions, positions, NoPrefetch());
  sums.write(partials, stride);
}

void soften_rows(const KvTile& tile, const Rows& rows) {
  for (int row = 0; row < rows.count; ++row) {
    soften(rows.scores + row * tile_positions, rows.skip_counts[row], rows.key_counts[row],
           tile.padded_dim, rows.partials + row * (tile.padded_dim + partial_extra));
  }
}

/// For the query heads of one token, which all see the same positions: straight from the cache.
template <int Count>
void attend_directly(const KvTile& tile, const Rows& rows) {
  const int keys = rows.most_keys();
  for (int page = 0; page * panel_rows < keys; ++page) {
    score<F16Format, Count>(tile.blocks[page], rows.queries, tile.head_dim, next_block(tile, page),
                            rows.scores + page * panel_rows);
  }
  soften_rows(tile, rows);
  const int stride = tile.padded_dim + partial_extra;
  for (int panel = 0; panel * panel_rows < tile.padded_dim; ++panel) {
    Sums<Count> sums;
    for (int page = 0; page * panel_rows < keys; ++page) {
      sums.template accumulate<F16Format>(
          value_panel(tile, page, panel), rows.scores + page * panel_rows, tile_positions,
          least(panel_rows, keys - page * panel_rows), NoPrefetch());
    }
    sums.write(rows.partials + panel * panel_rows, stride);
  }
}

/// The same arithmetic for many rows, with each key and value widened only once.
void attend_widened(const KvTile& tile, const Rows& rows) {
  static_assert(max_head_dim >= tile_positions);
  alignas(64) float widened[max_head_dim * panel_rows];
  const int keys = rows.most_keys();
  for (int page = 0; page * panel_rows < keys; ++page) {
    widen_columns(tile.blocks[page], tile.head_dim, widened);
    for_each_tile<float_tile>(0, rows.count, [&]<int Count>(int row) {
      if (rows.key_counts[row + Count - 1] <= page * panel_rows) return;
      score<F32Format, Count>(widened, rows.queries + row * tile.head_dim, tile.head_dim,
                              next_block(tile, page),
                              rows.scores + row * tile_positions + page * panel_rows);
    });
  }
  soften_rows(tile, rows);
  const int stride = tile.padded_dim + partial_extra;
  for (int panel = 0; panel * panel_rows < tile.padded_dim; ++panel) {
    for (int page = 0; page * panel_rows < keys; ++page) {
      widen_columns(value_panel(tile, page, panel), panel_rows, widened + page * panel_elements);
    }
    float* partials = rows.partials + panel * panel_rows;
    // No row multiplies a value that it must not see, even by zero: it may be NaN.
    for_each_tile<float_tile>(0, rows.count, [&]<int Count>(int first) {
      const int shared = rows.key_counts[first];
      weigh<Count>(widened, rows.scores + first * tile_positions, shared, partials + first * stride,
                   stride);
      for (int row = first + 1; row < first + Count; ++row) {
        if (rows.key_counts[row] == shared) continue;
        weigh<1>(widened + shared * panel_rows, rows.scores + row * tile_positions + shared,
                 rows.key_counts[row] - shared, partials + row * stride, stride);
      }
    });
  }
}

void attend_tile(const KvTile& tile, const float* queries, const int* key_counts,
                 const int* skip_counts, int count, float* partials) {
  alignas(64) float scores[attention_rows * tile_positions];
  const auto part = [&](int first, int size) -> Rows {
    return {queries + first * tile.head_dim,
            key_counts + first,
            skip_counts + first,
            size,
            partials + first * (tile.padded_dim + partial_extra),
            scores};
  };
  if (count <= 2 * float_tile && key_counts[0] == key_counts[count - 1]) {
    for_each_tile<float_tile>(
        0, count, [&]<int Count>(int first) { attend_directly<Count>(tile, part(first, Count)); });
    return;
  }
  for (int first = 0; first < count; first += attention_rows) {
    attend_widened(tile, part(first, least(attention_rows, count - first)));
  }
}

void merge(const float* partial, int padded_dim, float* total) {
  const float old_peak = total[padded_dim];
  const float new_peak = partial[padded_dim];
  const float peak = new_peak > old_peak ? new_peak : old_peak;
  const Floats factors = exp_nonpositive(Floats{old_peak - peak, new_peak - peak});
  const float old_factor = factors[0];
  const float new_factor = factors[1];
  for (int i = 0; i < padded_dim; i += lanes) {
    store(multiply_add(load(partial + i), splat(new_factor), load(total + i) * old_factor),
          total + i);
  }
  total[padded_dim] = peak;
  total[padded_dim + 1] = total[padded_dim + 1] * old_factor + partial[padded_dim + 1] * new_factor;
}

}  // namespace

constinit const AttentionKernels attention_kernels = {.attend_tile = attend_tile, .merge = merge};

}  // namespace troupe::cpu::TROUPE_ISA
