#pragma once

#include <memory>
#include <span>

#include "gpu/cuda/context.hpp"
#include "gpu/operations.hpp"

namespace troupe::cuda {

/// The device memory that a matrix, or one part of a fused one, takes.
std::int64_t device_matrix_bytes(ElementType type, int rows, int columns, Quant quant);

/// The precision in which a product with this matrix reads its input without converting it first.
Precision input_precision(const Matrix& matrix);

/// Everything that reads a matrix, as `Operations` defines it. Only `load` allocates or waits; the
/// rest add to the stream's batch. An input is F32, or in the matrix's `input_precision`.
class Products {
 public:
  /// Throws Unusable without cuBLASLt.
  explicit Products(Context& context);
  ~Products();

  std::unique_ptr<Matrix> load(const MatrixSource& source, Quant quant);
  /// Once, after their matrices are loaded.
  void prepare(const Experts& experts);

  /// An id ~j stands for picks[j], which is on the device. `out` is F32.
  void embed(const Matrix& table, std::span<const TokenId> ids, const TokenId* picks, bool adds,
             Values out);

  /// `out` may have any precision, unless the product adds to it.
  void multiply(const Matrix& matrix, Activation activation, Values in, bool adds, Values out);

  /// Both are F32.
  void mix_experts(const Experts& experts, Activation activation, Values in, Values sum);
};

}  // namespace troupe::cuda
