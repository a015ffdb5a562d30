#include "gpu/cpu/packed_matrix.hpp"

#include <algorithm>
#include <cstring>

namespace troupe::cpu {
namespace {

using Shorts = std::uint16_t __attribute__((vector_size(16)));
using Words = std::uint32_t __attribute__((vector_size(16)));

void zip(Shorts left, Shorts right, Shorts* out) {
  out[0] = __builtin_shufflevector(left, right, 0, 8, 1, 9, 2, 10, 3, 11);
  out[1] = __builtin_shufflevector(left, right, 4, 12, 5, 13, 6, 14, 7, 15);
}

void zip(Words left, Words right, Words* out) {
  out[0] = __builtin_shufflevector(left, right, 0, 4, 1, 5);
  out[1] = __builtin_shufflevector(left, right, 2, 6, 3, 7);
}

/// Writes [columns][panel_rows]. A square of side 2^n is transposed by zipping its halves n times.
template <class Vector>
void interleave(const std::byte* const* rows, int columns, std::byte* out) {
  constexpr int size = sizeof(Vector{}[0]);
  constexpr int side = sizeof(Vector) / size;
  int column = 0;
  for (; column + side <= columns; column += side) {
    for (int row = 0; row < panel_rows; row += side) {
      Vector square[side];
      for (int i = 0; i < side; ++i) {
        std::memcpy(&square[i], rows[row + i] + column * size, sizeof(Vector));
      }
      for (int round = 1; round < side; round *= 2) {
        Vector zipped[side];
        for (int i = 0; i < side / 2; ++i) zip(square[i], square[i + side / 2], zipped + 2 * i);
        for (int i = 0; i < side; ++i) square[i] = zipped[i];
      }
      for (int i = 0; i < side; ++i) {
        std::memcpy(out + ((column + i) * panel_rows + row) * size, &square[i], sizeof(Vector));
      }
    }
  }
  for (; column < columns; ++column) {
    for (int row = 0; row < panel_rows; ++row) {
      std::memcpy(out + (column * panel_rows + row) * size, rows[row] + column * size, size);
    }
  }
}

/// Parts of different types become F32, which holds each of them exactly.
std::vector<Tensor> with_one_type(std::vector<Tensor> parts) {
  if (std::ranges::count(parts, parts.front().type, &Tensor::type) != std::ssize(parts) ||
      is_quantized(parts.front().type)) {
    for (Tensor& part : parts) part = make_tensor(ElementType::f32, part.rows, to_floats(part));
  }
  return parts;
}

void widen(const RowKernels& kernels, ElementType type, const void* in, int count, float* out) {
  switch (type) {
    default:
      row_to_floats(type, static_cast<const std::byte*>(in), count, out);
      break;
    case ElementType::f16:
      kernels.widen_f16(in, count, out);
      break;
    case ElementType::bf16:
      kernels.widen_bf16(in, count, out);
      break;
  }
}

}  // namespace

PackedMatrix::PackedMatrix(const MatrixSource& source, Quant quant, const Kernels& kernels,
                           ThreadPool& pool, Arena& arena)
    : kernels_(kernels),
      quantized_(quant == Quant::q8),
      gated_(source.gated),
      columns_(source.weights.front().columns) {
  const std::vector<Tensor> parts = with_one_type(source.weights);
  type_ = parts.front().type;
  int row_count = 0;
  for (const Tensor& part : parts) row_count += part.rows;
  strip_count_ = divide_up(row_count, strip_rows);
  panel_bytes_ = quantized_ ? depth() * sizeof(Q8Weights) : panel_rows * parts.front().row_bytes();
  data_ = arena.allocate(panel_bytes_ * 2 * strip_count_);

  const std::vector<std::byte> zeros(parts.front().row_bytes());
  std::vector<const std::byte*> rows(std::size_t{strip_rows} * strip_count_, zeros.data());
  if (!source.biases.empty()) bias_.resize(rows.size());
  for (int part = 0, first_row = 0; part < std::ssize(parts); first_row += parts[part++].rows) {
    const auto bias = bias_.empty() ? std::vector<float>() : to_floats(source.biases[part]);
    for (int row = 0; row < parts[part].rows; ++row) {
      const int packed = packed_row(part, first_row, row);
      rows[packed] = parts[part].row(row);
      if (!bias.empty()) bias_[packed] = bias[row];
    }
  }

  std::vector<std::vector<float>> scratch(pool.size());
  pool.run(2 * strip_count_, [&](int index, int thread) {
    pack_panel(rows.data() + index * panel_rows, index, scratch[thread]);
  });
}

int PackedMatrix::packed_row(int part, int first_row, int row) const {
  if (!gated_) return first_row + row;
  return row / panel_rows * strip_rows + part * panel_rows + row % panel_rows;
}

void PackedMatrix::pack_panel(const std::byte* const* rows, int index,
                              std::vector<float>& scratch) {
  if (quantized_) {
    scratch.resize(columns_);
    for (int row = 0; row < panel_rows; ++row) {
      widen(kernels_.rows, type_, rows[row], columns_, scratch.data());
      kernels_.products.quantize_weights(scratch.data(), columns_, row,
                                         reinterpret_cast<Q8Weights*>(panel(index)));
    }
  } else if (type_ == ElementType::f32) {
    interleave<Words>(rows, columns_, panel(index));
  } else {
    const std::byte* slots[panel_rows];
    for (int row = 0; row < panel_rows; ++row) {
      slots[type_ == ElementType::bf16 ? bf16_slot(row) : row] = rows[row];
    }
    interleave<Shorts>(slots, columns_, panel(index));
  }
}

void PackedMatrix::multiply_strip(int strip, const void* inputs, int tokens, float* out) const {
  const ProductKernels& products = kernels_.products;
  const auto multiply = quantized_                   ? products.multiply_q8
                        : type_ == ElementType::bf16 ? products.multiply_bf16
                        : type_ == ElementType::f16  ? products.multiply_f16
                                                     : products.multiply_f32;
  for (int half = 0; half < 2; ++half) {
    multiply(
        {panel(2 * strip + half), inputs, depth(), tokens, out + half * panel_rows, strip_rows});
  }
  if (bias_.empty()) return;
  for (int token = 0; token < tokens; ++token) {
    kernels_.rows.add(bias_.data() + strip * strip_rows, strip_rows, out + token * strip_rows);
  }
}

void PackedMatrix::read_row(int row, float* out) const {
  const std::byte* data = panel(row / panel_rows);
  const int lane = row % panel_rows;
  if (quantized_) {
    for (int column = 0; column < columns_; ++column) {
      const Q8Weights& block = reinterpret_cast<const Q8Weights*>(data)[column / q8_block];
      const std::uint32_t quad = block.quads[column % q8_quads][lane];
      const int value = static_cast<int>(quad >> column % q8_block / q8_quads * 8 & 255) - 128;
      out[column] = static_cast<float>(value) * from_bf16(block.scales[bf16_slot(lane)]);
    }
    return;
  }
  const int size = element_bytes(type_);
  const int slot = type_ == ElementType::bf16 ? bf16_slot(lane) : lane;
  std::vector<std::byte> stored(static_cast<std::size_t>(columns_) * size);
  for (int column = 0; column < columns_; ++column) {
    std::memcpy(&stored[column * size], data + (column * panel_rows + slot) * size, size);
  }
  widen(kernels_.rows, type_, stored.data(), columns_, out);
}

}  // namespace troupe::cpu

std::int64_t troupe::loaded_matrix_bytes(ElementType type, int rows, int columns, Quant quant) {
  if (quant != Quant::none && !is_quantized(type)) {
    type = quant == Quant::q8 ? ElementType::q8_0 : ElementType::q4_0;
  }
  return cpu::round_up<std::int64_t>(rows, cpu::panel_rows) *
         cpu::divide_up(columns, block_values(type)) * block_bytes(type);
}
