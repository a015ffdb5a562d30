#pragma once

#include <memory>

#include "gpu/cuda/context.hpp"

namespace troupe::cuda {

/// out[token][row] = the sum of weights[row][i] * in[token][i], added up in F32.
struct DenseProduct {
  const void* weights = nullptr;  // [rows][in.width], in the precision of `in`.
  int rows = 0;
  Values in;
  float* out = nullptr;
  int out_stride = 0;
  bool adds = false;
};

/// cuBLASLt, opened at run time.
class Blas {
 public:
  /// Throws Unusable.
  explicit Blas(Context& context);
  ~Blas();

  /// Adds to the stream's batch.
  void multiply(const DenseProduct& product);

 private:
  class Library;

  Stream& stream_;
  std::unique_ptr<Library> library_;
};

}  // namespace troupe::cuda
