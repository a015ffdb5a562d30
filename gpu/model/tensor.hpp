#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace troupe {

enum class ElementType { f32, f16, bf16 };

inline constexpr float largest_f16 = 65504;

int element_bytes(ElementType type);

/// As safetensors spells it: "BF16".
std::string_view element_name(ElementType type);

float from_f16(std::uint16_t bits);
float from_bf16(std::uint16_t bits);

/// Rounds to nearest even. What is too large becomes `largest_f16`, not infinity.
std::uint16_t to_f16(float value);

/// A row-major matrix as a file stores it; a vector is one row. The bytes need not be aligned.
struct Tensor {
  ElementType type = ElementType::f32;
  int rows = 0;
  int columns = 0;
  std::shared_ptr<const std::byte> data;

  std::size_t row_bytes() const { return static_cast<std::size_t>(columns) * element_bytes(type); }
  const std::byte* row(int index) const { return data.get() + index * row_bytes(); }
  std::span<const std::byte> bytes() const { return {data.get(), rows * row_bytes()}; }
};

std::vector<float> to_floats(const Tensor& tensor);

/// A tensor that owns `values`. BF16 drops the low bits, and F16 rounds.
Tensor make_tensor(ElementType type, int rows, std::span<const float> values);

}  // namespace troupe
