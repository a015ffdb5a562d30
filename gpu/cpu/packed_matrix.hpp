#pragma once

#include <memory>
#include <vector>

#include "gpu/cpu/kernels.hpp"
#include "gpu/cpu/memory.hpp"
#include "gpu/cpu/thread_pool.hpp"
#include "gpu/operations.hpp"

namespace troupe::cpu {

/// A matrix as panels, padded with zeros. Two panels make a strip, the unit of work; in a gated
/// matrix they are 16 gate rows and their 16 up rows.
class PackedMatrix final : public Matrix {
 public:
  static constexpr int strip_rows = 2 * panel_rows;

  PackedMatrix(const MatrixSource& source, Quant quant, const Kernels& kernels, ThreadPool& pool,
               Arena& arena);

  std::string_view format() const override { return quantized_ ? "Q8" : element_name(type_); }
  std::span<const std::byte> memory() const override {
    return {data_.get(), panel_bytes_ * 2 * strip_count_};
  }

  bool quantized() const { return quantized_; }
  bool gated() const { return gated_; }
  int strip_count() const { return strip_count_; }
  int depth() const { return quantized_ ? divide_up(columns_, q8_block) : columns_; }

  /// Writes [tokens][strip_rows], with the bias. `inputs` is [tokens][depth] floats or Q8Inputs.
  void multiply_strip(int strip, const void* inputs, int tokens, float* out) const;

  /// One row of a matrix that is not gated.
  void read_row(int row, float* out) const;

 private:
  std::byte* panel(int index) const { return data_.get() + index * panel_bytes_; }
  int packed_row(int part, int first_row, int row) const;
  void pack_panel(const std::byte* const* rows, int index, std::vector<float>& scratch);

  const Kernels& kernels_;
  ElementType type_;
  bool quantized_;
  bool gated_;
  int columns_;
  int strip_count_ = 0;
  std::size_t panel_bytes_ = 0;
  std::shared_ptr<std::byte> data_;
  std::vector<float> bias_;  // Empty, or in the order of the packed rows.
};

}  // namespace troupe::cpu
