#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gpu/cpu/kernels.hpp"
#include "gpu/cpu/memory.hpp"
#include "gpu/cpu/panel_format.hpp"
#include "gpu/cpu/thread_pool.hpp"
#include "gpu/operations.hpp"

namespace troupe::cpu {

/// A matrix as panels, padded with zeros. Two panels make a strip, the unit of work; in a gated
/// matrix they are 16 gate rows and their 16 up rows. Each part keeps a format of its own.
class PackedMatrix final : public Matrix {
 public:
  static constexpr int strip_rows = 2 * panel_rows;

  PackedMatrix(const MatrixSource& source, Quant quant, const Kernels& kernels, ThreadPool& pool,
               Arena& arena);

  std::string_view format() const override { return name_; }
  std::span<const std::byte> memory() const override { return {data_.get(), bytes_}; }

  /// Whether any part reads its inputs as Q8Inputs.
  bool quantized() const { return quantized_; }
  bool gated() const { return gated_; }
  int strip_count() const { return strip_count_; }

  /// Writes [tokens][strip_rows], with the bias. `blocks` is the same tokens as `floats`, and is
  /// needed if the matrix is quantised.
  void multiply_strip(int strip, const float* floats, const Q8Inputs* blocks, int tokens,
                      float* out) const;

  /// One row of a matrix that is not gated.
  void read_row(int row, float* out) const;

 private:
  /// A panel is stored once for each run of its rows that share a format; so nearly always once.
  struct Piece {
    PanelFormat format;
    int first_row = 0;  // In the matrix.
    int row_count = 0;
    std::size_t offset = 0;
  };

  int packed_row(int part, int first_row, int row) const;
  void plan_pieces(std::span<const SourceRow> rows, Quant quant);
  std::span<const Piece> pieces_of(int panel) const;
  /// One, or two of the same format.
  void multiply_pieces(std::span<const Piece> pieces, const float* floats, const Q8Inputs* blocks,
                       int tokens, float* out) const;

  const Kernels& kernels_;
  std::string name_;
  bool quantized_ = false;
  bool gated_;
  int columns_;
  int strip_count_ = 0;
  std::vector<Piece> pieces_;
  std::vector<int> first_pieces_;  // Of each panel, and then their number.
  std::size_t bytes_ = 0;
  std::shared_ptr<std::byte> data_;
  std::vector<float> bias_;  // Empty, or in the order of the packed rows.
};

}  // namespace troupe::cpu
