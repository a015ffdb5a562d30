#include "gpu/cpu/panel_format.hpp"

#include <algorithm>
#include <cstring>

#include "gpu/cpu/group_layout.hpp"
#include "gpu/cpu/memory.hpp"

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

void pack_floats(ElementType type, const SourceRow* rows, int columns, PackingScratch& scratch,
                 std::byte* panel) {
  scratch.values.assign(columns, 0);
  const auto* zeros = reinterpret_cast<const std::byte*>(scratch.values.data());
  const std::byte* slots[panel_rows];
  for (int row = 0; row < panel_rows; ++row) {
    slots[type == ElementType::bf16 ? bf16_slot(row) : row] =
        rows[row].data != nullptr ? rows[row].data : zeros;
  }
  if (type == ElementType::f32) {
    interleave<Words>(slots, columns, panel);
  } else {
    interleave<Shorts>(slots, columns, panel);
  }
}

void read_q8_row(QuadOrder order, const Q8Weights* panel, int row, int columns, float* out) {
  for (int column = 0; column < columns; ++column) {
    const Q8Weights& block = panel[column / q8_block];
    const int place = quad_byte(order, column % q8_block);
    const std::uint32_t quad = block.quads[place / 4][row];
    const int value = static_cast<int>(quad >> place % 4 * 8 & 255) - 128;
    out[column] = static_cast<float>(value) * from_bf16(block.scales[bf16_slot(row)]);
  }
}

void read_group_row(Scheme scheme, QuadOrder order, const std::byte* panel, int row, int columns,
                    float* out) {
  for (int first = 0; first < columns; first += group_values) {
    float values[group_values];
    dequantize(scheme, unpack_group(scheme, order, panel, row, first / group_values), values);
    std::copy_n(values, std::min(group_values, columns - first), out + first);
  }
}

}  // namespace

PanelFormat::PanelFormat(ElementType type, Quant quant) : type_(type) {
  if (!is_quantized(type) && quant != Quant::none) {
    type_ = quant == Quant::q8 ? ElementType::q8_0 : ElementType::q4_0;
  }
  q8_ = type_ == ElementType::q8_0 && quant == Quant::q8;
}

std::size_t PanelFormat::panel_bytes(int columns) const {
  if (!quantized()) return std::size_t{panel_rows} * columns * element_bytes(type_);
  const int groups = divide_up(columns, group_values);
  return is_q8() ? groups * sizeof(Q8Weights) : GroupLayout(scheme_of(type_)).block(groups);
}

void PanelFormat::pack(const Kernels& kernels, const SourceRow* rows, int columns,
                       PackingScratch& scratch, std::byte* panel) const {
  if (!quantized()) {
    pack_floats(type_, rows, columns, scratch, panel);
    return;
  }
  scratch.values.resize(columns);
  scratch.groups.resize(divide_up(columns, group_values));
  // Padding keeps its zero scales.
  for (int row = 0; row < panel_rows; ++row) {
    const auto [data, type] = rows[row];
    if (data == nullptr) continue;
    if (is_q8()) {
      widen(kernels.rows, type, data, columns, scratch.values.data());
      kernels.products.quantize_weights(scratch.values.data(), columns, row,
                                        reinterpret_cast<Q8Weights*>(panel));
      continue;
    }
    if (type == type_) {
      read_groups(type, data, scratch.groups);
    } else {
      widen(kernels.rows, type, data, columns, scratch.values.data());
      quantize_q4(scratch.values, scratch.groups.data());
    }
    pack_groups(scheme_of(type_), kernels.products.quad_order, scratch.groups, row, panel);
  }
}

void PanelFormat::read_row(const Kernels& kernels, const std::byte* panel, int row, int columns,
                           float* out) const {
  const QuadOrder order = kernels.products.quad_order;
  if (is_q8()) {
    read_q8_row(order, reinterpret_cast<const Q8Weights*>(panel), row, columns, out);
  } else if (quantized()) {
    read_group_row(scheme_of(type_), order, panel, row, columns, out);
  } else {
    const int size = element_bytes(type_);
    const int slot = type_ == ElementType::bf16 ? bf16_slot(row) : row;
    std::vector<std::byte> stored(static_cast<std::size_t>(columns) * size);
    for (int column = 0; column < columns; ++column) {
      std::memcpy(&stored[column * size], panel + (column * panel_rows + slot) * size, size);
    }
    widen(kernels.rows, type_, stored.data(), columns, out);
  }
}

void PanelFormat::multiply(const Kernels& kernels, const Product& product) const {
  const ProductKernels& products = kernels.products;
  if (is_q8()) {
    products.multiply_q8(product);
  } else if (quantized()) {
    products.multiply_groups(scheme_of(type_), product);
  } else if (type_ == ElementType::bf16) {
    products.multiply_bf16(product);
  } else if (type_ == ElementType::f16) {
    products.multiply_f16(product);
  } else {
    products.multiply_f32(product);
  }
}

}  // namespace troupe::cpu

namespace troupe {

std::int64_t loaded_matrix_bytes(ElementType type, int rows, int columns, Quant quant) {
  const std::size_t panel_bytes = cpu::PanelFormat(type, quant).panel_bytes(columns);
  return cpu::divide_up<std::int64_t>(rows, cpu::panel_rows) *
         static_cast<std::int64_t>(panel_bytes);
}

}  // namespace troupe
