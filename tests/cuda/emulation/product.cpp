#include "tests/cuda/emulation/product.hpp"

#include <algorithm>
#include <vector>

#include "tests/cuda/emulation/numbers.hpp"

namespace troupe::emulation {
namespace {

constexpr int tile_rows = 8;

TROUPE_VECTORISED void widen_line(const void* matrix, cudaDataType type, std::int64_t first,
                                  std::int64_t step, std::int64_t count, float* __restrict out) {
  const auto* halves = static_cast<const std::uint16_t*>(matrix) + first;
  if (type == CUDA_R_16F) {
    for (std::int64_t at = 0; at < count; ++at) out[at] = from_f16(halves[at * step]);
  } else if (type == CUDA_R_16BF) {
    for (std::int64_t at = 0; at < count; ++at) out[at] = from_bf16(halves[at * step]);
  } else {
    const float* floats = static_cast<const float*>(matrix) + first;
    for (std::int64_t at = 0; at < count; ++at) out[at] = floats[at * step];
  }
}

/// One column of a matrix as it is stored, or else one row.
void widen(const void* matrix, const Layout& layout, bool is_column, std::int64_t index,
           float* out) {
  if (is_column) return widen_line(matrix, layout.type, index * layout.stride, 1, layout.rows, out);
  widen_line(matrix, layout.type, index, layout.stride, layout.columns, out);
}

TROUPE_VECTORISED void multiply_tile(const float* rows, const float* column, std::int64_t depth,
                                     float* sums) {
  Eight totals[tile_rows] = {};
  for (std::int64_t at = 0; at < depth; at += 8) {
    for (int row = 0; row < tile_rows; ++row) {
      totals[row] += *reinterpret_cast<const Eight*>(rows + row * depth + at) *
                     *reinterpret_cast<const Eight*>(column + at);
    }
  }
  for (int row = 0; row < tile_rows; ++row) {
    sums[row] = 0;
    for (int part = 0; part < 8; ++part) sums[row] += totals[row][part];
  }
}

void store(const Product& product, std::int64_t row, std::int64_t column, float sum) {
  const Problem& problem = product.problem;
  float value = product.alpha * sum;
  if (product.beta != 0) {
    float old = 0;
    widen_line(product.c, problem.c.type, column * problem.c.stride + row, 1, 1, &old);
    value += product.beta * old;
  }
  const std::int64_t index = column * problem.d.stride + row;
  if (problem.d.type == CUDA_R_32F) {
    static_cast<float*>(product.d)[index] = value;
  } else {
    static_cast<std::uint16_t*>(product.d)[index] =
        problem.d.type == CUDA_R_16F ? to_f16(value) : to_bf16(value);
  }
}

}  // namespace

void compute(const Product& product) {
  const Problem& problem = product.problem;
  const std::int64_t depth = (problem.depth() + 7) / 8 * 8;
  std::vector<float> columns(problem.d.columns * depth);
  for (std::int64_t column = 0; column < problem.d.columns; ++column) {
    widen(product.b, problem.b, !problem.transposes_b, column, &columns[column * depth]);
  }
  std::vector<float> rows(tile_rows * depth);
  for (std::int64_t first = 0; first < problem.d.rows; first += tile_rows) {
    const std::int64_t count = std::min<std::int64_t>(tile_rows, problem.d.rows - first);
    for (int row = 0; row < count; ++row) {
      widen(product.a, problem.a, problem.transposes_a, first + row, &rows[row * depth]);
    }
    for (std::int64_t column = 0; column < problem.d.columns; ++column) {
      float sums[tile_rows];
      multiply_tile(rows.data(), &columns[column * depth], depth, sums);
      for (int row = 0; row < count; ++row) store(product, first + row, column, sums[row]);
    }
  }
}

}  // namespace troupe::emulation
