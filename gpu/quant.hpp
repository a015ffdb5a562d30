#pragma once

#include <cstdint>

#include "gpu/model/tensor.hpp"

namespace troupe {

/// What becomes of matrices that a file stores as floats. Quantised ones keep their values, except
/// that `q8` also rounds Q8_0 to its own format, which is as large and multiplies faster.
enum class Quant { none, q8, q4 };

/// How keys and values are kept.
enum class KvType { f16, q8 };

/// For the embedding table and the output head, which four bits would spoil.
constexpr Quant sensitive_quant(Quant quant) {
  return quant == Quant::q4 ? Quant::q8 : quant;
}

/// The memory that a matrix, or one part of a fused one, takes in the vector operations.
std::int64_t loaded_matrix_bytes(ElementType type, int rows, int columns, Quant quant);

}  // namespace troupe
