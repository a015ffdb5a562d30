#pragma once

#include <cstdint>

#include "gpu/model/tensor.hpp"

namespace troupe {

/// What becomes of matrices that a file stores as floats. It leaves quantised ones as they are.
enum class Quant { none, q8, q4 };

/// For the embedding table, the output head and routers, which four bits would spoil.
constexpr Quant sensitive_quant(Quant quant) {
  return quant == Quant::q4 ? Quant::q8 : quant;
}

/// The memory that a matrix, or one part of a fused one, takes in the vector operations.
std::int64_t loaded_matrix_bytes(ElementType type, int rows, int columns, Quant quant);

}  // namespace troupe
