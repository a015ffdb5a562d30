#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <stdexcept>
#include <vector>

#include "gpu/cuda/packing.hpp"
#include "gpu/cuda/products.hpp"
#include "tests/cuda/support.hpp"
#include "tests/gpu/support.hpp"

namespace troupe::testing {

inline float nearest_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::isnan(value) ? value : from_bf16((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/// Numbers that F16 and BF16 both hold exactly.
inline std::vector<float> exact_inputs(Random& random, int count) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random.between(-255, 255)) / 128;
  return values;
}

inline Tensor random_weights(Random& random, ElementType type, int rows, int columns) {
  if (is_quantized(type)) return arbitrary_blocks(type, rows, columns, random.between(0, 1 << 30));
  return make_tensor(type, rows, random.normal(rows * columns, 0.1F));
}

/// What the device should hold of a tensor.
inline std::vector<float> loaded_values(const Tensor& tensor, Quant quant) {
  std::vector<float> values = to_floats(tensor);
  if (is_quantized(tensor.type) || quant == Quant::none) return values;
  const bool is_q8 = quant == Quant::q8;
  for (int row = 0; row < tensor.rows; ++row) {
    for (int first = 0; first < tensor.columns; first += group_values) {
      const auto own = std::span(values).subspan(row * tensor.columns + first,
                                                 std::min(group_values, tensor.columns - first));
      Group group{};
      float rounded[group_values];
      (is_q8 ? cuda::quantize_q8 : quantize_q4)(own, &group);
      dequantize(scheme_of(is_q8 ? ElementType::q8_0 : ElementType::q4_0), group, rounded);
      std::copy_n(rounded, own.size(), own.begin());
    }
  }
  return values;
}

/// A product in doubles. With `is_expanded`, quantised weights are first rounded to BF16.
inline std::vector<float> expected_product(const MatrixSource& source, Quant quant,
                                           Activation activation, const std::vector<float>& input,
                                           bool is_expanded = false) {
  std::vector<float> weights;
  std::vector<float> bias;
  for (const Tensor& part : source.weights) {
    const bool rounds = is_expanded && (is_quantized(part.type) || quant != Quant::none);
    for (const float value : loaded_values(part, quant)) {
      weights.push_back(rounds ? nearest_bf16(value) : value);
    }
  }
  for (const Tensor& part : source.biases) {
    std::ranges::copy(to_floats(part), std::back_inserter(bias));
  }
  const std::size_t columns = source.weights.front().columns;
  const std::size_t outputs = weights.size() / columns / (source.gated ? 2 : 1);
  std::vector<float> out;
  for (std::size_t first = 0; first < input.size(); first += columns) {
    const auto dot = [&](std::size_t row) {
      const float* left = &weights[row * columns];
      const float* right = &input[first];
      double sum = bias.empty() ? 0 : bias[row];
      for (std::size_t i = 0; i < columns; ++i) sum += double{left[i]} * right[i];
      return sum;
    };
    for (std::size_t row = 0; row < outputs; ++row) {
      double x = dot(row);
      if (activation == Activation::silu) x /= 1 + std::exp(-x);
      if (activation == Activation::gelu) {
        x *= (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
      }
      out.push_back(static_cast<float>(source.gated ? x * dot(outputs + row) : x));
    }
  }
  return out;
}

/// Values of any precision on the device, between two bands of NaN.
class Banded {
 public:
  /// 16-bit values are cut short. With `shift`, they begin so many bytes past an aligned address.
  Banded(cuda::Stream& stream, int tokens, const std::vector<float>& values,
         cuda::Precision precision = cuda::Precision::f32, int shift = 0)
      : tensor_(make_tensor(float_types[static_cast<int>(precision)], tokens, values)),
        precision_(precision),
        lead_(band_bytes + shift),
        memory_(stream, with_bands()) {}

  cuda::Values view() const {
    return {memory_.data() + lead_, tensor_.rows, tensor_.columns, precision_};
  }

  /// Throws std::logic_error if a band has changed.
  std::vector<float> read() const {
    std::vector<std::byte> bytes = memory_.read();
    const Tensor held{tensor_.type, tensor_.rows, tensor_.columns, {tensor_.data, &bytes[lead_]}};
    std::vector<float> values = to_floats(held);
    std::ranges::copy(tensor_.bytes(), &bytes[lead_]);
    if (bytes != with_bands()) throw std::logic_error("a kernel wrote outside its output");
    return values;
  }

 private:
  static constexpr int band_bytes = 1024;

  std::vector<std::byte> with_bands() const {
    std::vector<std::byte> bytes(lead_ + tensor_.bytes().size() + band_bytes, std::byte{0xff});
    std::ranges::copy(tensor_.bytes(), &bytes[lead_]);
    return bytes;
  }

  Tensor tensor_;
  cuda::Precision precision_;
  int lead_;
  OnDevice<std::byte> memory_;
};

}  // namespace troupe::testing
