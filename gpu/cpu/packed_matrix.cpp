#include "gpu/cpu/packed_matrix.hpp"

#include <algorithm>
#include <set>

namespace troupe::cpu {

PackedMatrix::PackedMatrix(const MatrixSource& source, Quant quant, const Kernels& kernels,
                           ThreadPool& pool, Arena& arena)
    : kernels_(kernels), gated_(source.gated), columns_(source.weights.front().columns) {
  const std::vector<Tensor>& parts = source.weights;
  int row_count = 0;
  std::set<std::string_view> names;
  for (const Tensor& part : parts) {
    row_count += part.rows;
    const PanelFormat format(part.type, quant);
    quantized_ = quantized_ || format.quantized();
    names.insert(format.name());
  }
  for (const std::string_view name : names) name_.append(name_.empty() ? "" : "+").append(name);
  strip_count_ = divide_up(row_count, strip_rows);

  std::vector<SourceRow> rows(std::size_t{strip_rows} * strip_count_);
  if (!source.biases.empty()) bias_.resize(rows.size());
  for (int part = 0, first_row = 0; part < std::ssize(parts); first_row += parts[part++].rows) {
    const auto bias = bias_.empty() ? std::vector<float>() : to_floats(source.biases[part]);
    for (int row = 0; row < parts[part].rows; ++row) {
      const int packed = packed_row(part, first_row, row);
      rows[packed] = {parts[part].row(row), parts[part].type};
      if (!bias.empty()) bias_[packed] = bias[row];
    }
  }

  plan_pieces(rows, quant);
  data_ = arena.allocate(bytes_);
  std::vector<PackingScratch> scratch(pool.size());
  // In batches, so that a large matrix is never in memory twice.
  constexpr int batch_weights = 8 << 20;
  const int batch = std::max(pool.size(), batch_weights / panel_rows / columns_);
  for (int first = 0; first < std::ssize(pieces_); first += batch) {
    pool.run(std::min(batch, static_cast<int>(pieces_.size()) - first), [&](int index, int thread) {
      const Piece& piece = pieces_[first + index];
      SourceRow own[panel_rows];
      std::copy_n(&rows[piece.first_row], piece.row_count, own + piece.first_row % panel_rows);
      piece.format.pack(kernels_, own, columns_, scratch[thread], data_.get() + piece.offset);
    });
    for (const Tensor& part : parts) part.drop_pages();
  }
}

int PackedMatrix::packed_row(int part, int first_row, int row) const {
  if (!gated_) return first_row + row;
  return row / panel_rows * strip_rows + part * panel_rows + row % panel_rows;
}

void PackedMatrix::plan_pieces(std::span<const SourceRow> rows, Quant quant) {
  for (int row = 0; row < std::ssize(rows); ++row) {
    // Padding takes the format of the row before it.
    const PanelFormat format =
        rows[row].data != nullptr ? PanelFormat(rows[row].type, quant) : pieces_.back().format;
    if (row % panel_rows == 0) first_pieces_.push_back(static_cast<int>(pieces_.size()));
    if (row % panel_rows == 0 || format != pieces_.back().format) {
      pieces_.push_back({format, row});
    }
    ++pieces_.back().row_count;
  }
  first_pieces_.push_back(static_cast<int>(pieces_.size()));
  // The first panels of all strips, then the second ones: two long streams for a thread to read.
  for (int half = 0; half < 2; ++half) {
    for (Piece& piece : pieces_) {
      if (piece.first_row / panel_rows % 2 != half) continue;
      piece.offset = bytes_;
      bytes_ += piece.format.panel_bytes(columns_);
    }
  }
}

std::span<const PackedMatrix::Piece> PackedMatrix::pieces_of(int panel) const {
  return {pieces_.data() + first_pieces_[panel], pieces_.data() + first_pieces_[panel + 1]};
}

void PackedMatrix::multiply_pieces(std::span<const Piece> pieces, const float* floats,
                                   const Q8Inputs* blocks, int tokens, float* out) const {
  const PanelFormat& format = pieces.front().format;
  const bool quantized = format.quantized();
  format.multiply(kernels_, {.panels = {data_.get() + pieces.front().offset,
                                        data_.get() + pieces.back().offset},
                             .panel_count = static_cast<int>(pieces.size()),
                             .inputs = quantized ? static_cast<const void*>(blocks) : floats,
                             .depth = quantized ? divide_up(columns_, q8_block) : columns_,
                             .tokens = tokens,
                             .out = out,
                             .out_stride = strip_rows});
}

void PackedMatrix::multiply_strip(int strip, const float* floats, const Q8Inputs* blocks,
                                  int tokens, float* out) const {
  const std::span<const Piece> pieces(pieces_.data() + first_pieces_[2 * strip],
                                      pieces_.data() + first_pieces_[2 * strip + 2]);
  if (pieces.size() == 2 && pieces[0].format == pieces[1].format) {
    multiply_pieces(pieces, floats, blocks, tokens, out);
  } else {
    std::vector<float> own(std::size_t{strip_rows} * tokens);
    for (const Piece& piece : pieces) {
      multiply_pieces({&piece, 1}, floats, blocks, tokens, own.data());
      for (int token = 0; token < tokens; ++token) {
        std::copy_n(&own[token * strip_rows + piece.first_row % panel_rows], piece.row_count,
                    out + token * strip_rows + piece.first_row % strip_rows);
      }
    }
  }
  if (bias_.empty()) return;
  for (int token = 0; token < tokens; ++token) {
    kernels_.rows.add(bias_.data() + strip * strip_rows, strip_rows, out + token * strip_rows);
  }
}

void PackedMatrix::read_row(int row, float* out) const {
  const Piece& piece = *std::ranges::find_if(
      pieces_of(row / panel_rows),
      [=](const Piece& candidate) { return row < candidate.first_row + candidate.row_count; });
  piece.format.read_row(kernels_, data_.get() + piece.offset, row % panel_rows, columns_, out);
}

}  // namespace troupe::cpu
