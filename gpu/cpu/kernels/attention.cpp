#include "gpu/cpu/kernels/panel.hpp"

namespace troupe::cpu::TROUPE_ISA {
namespace {

constexpr int panel_elements = panel_rows * panel_rows;
constexpr float minus_infinity = -__builtin_inff();

/// Scores whole pages, so positions past `keys` get anything, NaN included.
template <int Rows>
[[gnu::noinline]] void score(const KvTile& tile, const float* queries, int keys, float* scores) {
  for (int page = 0; page * panel_rows < keys; ++page) {
    Sums<Rows> sums;
    // Pages lie anywhere, so fetch the next block's keys and values while reading these keys.
    sums.template accumulate<F16Format>(tile.blocks[page], queries, tile.head_dim, tile.head_dim,
                                        {tile.blocks[page + 1], 0, 4 * panel_rows});
    sums.write(scores + page * panel_rows, tile_positions);
  }
}

/// Turns a row's scores into weights, and starts its partial result.
void soften(float* scores, int keys, int padded_dim, float* partial) {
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

/// Adds the weighted values of the positions [first, end), in order, and reads no others.
template <int Rows>
[[gnu::noinline]] void weigh(const KvTile& tile, const float* weights, int first, int end,
                             float* partials) {
  const int stride = tile.padded_dim + partial_extra;
  for (int panel = 0; panel * panel_rows < tile.padded_dim; ++panel) {
    const int offset = tile.head_dim * panel_rows + panel * panel_elements;
    Sums<Rows> sums;
    sums.read(partials + panel * panel_rows, stride);
    for (int position = first; position < end;) {
      const int slot = position % panel_rows;
      const int count = least(panel_rows - slot, end - position);
      const std::uint16_t* values = tile.blocks[position / panel_rows] + offset + slot * panel_rows;
      sums.template accumulate<F16Format>(values, weights + position, tile_positions, count,
                                          {values, 2 * panel_elements, 2 * panel_rows});
      position += count;
    }
    sums.write(partials + panel * panel_rows, stride);
  }
}

template <int Rows>
void attend_rows(const KvTile& tile, const float* queries, const int* key_counts, float* partials) {
  const int stride = tile.padded_dim + partial_extra;
  alignas(64) float scores[Rows * tile_positions];
  score<Rows>(tile, queries, key_counts[Rows - 1], scores);
  for (int row = 0; row < Rows; ++row) {
    soften(scores + row * tile_positions, key_counts[row], tile.padded_dim,
           partials + row * stride);
  }
  const int shared = key_counts[0];
  weigh<Rows>(tile, scores, 0, shared, partials);
  for (int row = 1; row < Rows; ++row) {
    if (key_counts[row] == shared) continue;
    weigh<1>(tile, scores + row * tile_positions, shared, key_counts[row], partials + row * stride);
  }
}

void attend_tile(const KvTile& tile, const float* queries, const int* key_counts, int rows,
                 float* partials) {
  for_each_tile<float_tile>(0, rows, [&]<int Rows>(int row) {
    attend_rows<Rows>(tile, queries + row * tile.head_dim, key_counts + row,
                      partials + row * (tile.padded_dim + partial_extra));
  });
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
