#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "gpu/cuda/kernels/weight_formats.hpp"
#include "gpu/cuda/stream.hpp"
#include "gpu/model/groups.hpp"
#include "gpu/quant.hpp"

// Brings a file's rows into the layouts of kernels/weight_formats.hpp.

namespace troupe::cuda {

template <class Number>
constexpr Number divide_up(Number total, Number piece) {
  return (total + piece - 1) / piece;
}

constexpr int padded_columns(int columns) {
  return divide_up(columns, column_multiple) * column_multiple;
}

WeightFormat weight_format(ElementType type, Quant quant);

/// Also the offset of a row, if it begins a tile or the format has none.
std::int64_t packed_bytes(WeightFormat format, int rows, int columns);

/// Rounds a row to Q8_0's scheme, and pads the last group with zeros. A value that is not finite
/// makes its group's scale NaN.
void quantize_q8(std::span<const float> values, Group* groups);

/// Uploads the parts' rows, one after another, holding about `piece_bytes` on the host at a time.
void upload_packed(std::span<const Tensor> parts, WeightFormat format, std::int64_t piece_bytes,
                   Stream& stream, std::byte* to);

}  // namespace troupe::cuda
