#pragma once

#include <cublasLt.h>

#include <cstdint>

/// A column-major matrix.
struct cublasLtMatrixLayoutOpaque_t {
  cudaDataType type;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t stride;  // From a column to the next, in elements.

  bool operator==(const cublasLtMatrixLayoutOpaque_t&) const = default;
  int element_bytes() const { return type == CUDA_R_32F ? 4 : 2; }
  std::size_t bytes() const { return ((columns - 1) * stride + rows) * element_bytes(); }
};

namespace troupe::emulation {

using Layout = cublasLtMatrixLayoutOpaque_t;

struct Problem {
  bool transposes_a;
  bool transposes_b;
  Layout a, b, c, d;

  std::int64_t depth() const { return transposes_a ? a.rows : a.columns; }
};

/// d = alpha * a * b + beta * c
struct Product {
  Problem problem;
  float alpha;
  float beta;
  const void* a;
  const void* b;
  const void* c;
  void* d;
};

void compute(const Product& product);

}  // namespace troupe::emulation
