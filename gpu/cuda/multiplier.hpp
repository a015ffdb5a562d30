#pragma once

#include <cstdint>
#include <vector>

#include "gpu/cuda/blas.hpp"
#include "gpu/cuda/kernels/products.hpp"

namespace troupe::cuda {

/// Bytes that a product may hold at once. It does larger work in pieces.
struct ProductBounds {
  std::int64_t packed = 64 << 20;     // Weights on the host, while they load.
  std::int64_t expanded = 128 << 20;  // Quantised weights as BF16.
  std::int64_t plain_sums = 64 << 20;
  std::int64_t wide_sums = 512 << 20;  // Of a gated matrix, or of experts.
};

/// Neighbouring rows that share a format.
struct Segment {
  WeightFormat format = WeightFormat::f32;
  int first_row = 0;
  int rows = 0;
  WeightData data;
  const WeightData* experts = nullptr;  // On the device, in place of `data`.
};

/// A matrix, or that of every expert. Segments of experts overlap if their formats differ.
struct Segments {
  int rows = 0;
  int columns = 0;
  bool is_gated = false;
  const float* bias = nullptr;  // Of all rows, unless they are experts'.
  std::vector<Segment> list;

  int outputs() const { return is_gated ? rows / 2 : rows; }
  Precision input_precision() const;
  /// Whether one warp can read a row of the gate and the row that it gates.
  bool has_gate_in_reach() const;
};

/// The launches of a product with experts.
struct ExpertPlan {
  ExpertWork work;
  int tasks = 0;
  int task_tokens = 0;
};

/// Chooses the kernels of a product, and owns their working memory.
class Multiplier {
 public:
  Multiplier(Context& context, const ProductBounds& bounds);

  // While loading, when the stream is idle.
  void reserve(const Segments& matrix);
  void reserve_input(const Segments& matrix, int tokens);
  void reserve_sums(std::int64_t floats);

  /// Free between products. A product of experts uses it only for a gate that is not in reach.
  float* sums() const { return sums_.as<float>(); }

  /// A token's output depends on no other token's input.
  void multiply(const Segments& matrix, Epilogue epilogue, Values in, Values out);
  void multiply_experts(const Segments& matrix, const ExpertPlan& plan, Curve curve, Values in,
                        Values out);

 private:
  int pass_tokens(const Segments& matrix) const;
  int expanded_rows(const Segment& segment, int columns) const;
  Values readable(Values in, WeightFormat format, Values& converted);
  void stream_weights(const Segments& matrix, const ExpertPlan& plan, Epilogue epilogue, Values in,
                      Values out);
  void launch_segment(WeightFormat format, const ExpertPlan& plan, ProductArgs args);
  void multiply_dense(const Segments& matrix, Values in, bool adds, float* out);
  void finish(const float* sums, const float* bias, int outputs, Epilogue epilogue, Values out);

  Context& context_;
  ProductBounds bounds_;
  Blas blas_;
  Scratch input_;
  Scratch expanded_;
  Scratch sums_;
};

/// Some of the tokens.
Values token_range(Values values, int first, int count);

}  // namespace troupe::cuda
