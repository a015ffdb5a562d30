#include "gpu/model/tensor.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace troupe {

static_assert(std::endian::native == std::endian::little, "checkpoints are little-endian");

int element_bytes(ElementType type) {
  return type == ElementType::f32 ? 4 : 2;
}

std::string_view element_name(ElementType type) {
  constexpr std::string_view names[] = {"F32", "F16", "BF16"};
  return names[static_cast<int>(type)];
}

float from_f16(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  float magnitude = std::ldexp(static_cast<float>(fraction + 1024), exponent - 25);
  if (exponent == 0) magnitude = static_cast<float>(fraction) * 0x1p-24F;
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 ? -magnitude : magnitude;
}

float from_bf16(std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

std::uint16_t to_f16(float value) {
  if (std::isnan(value)) return 0x7e00;
  const float magnitude = std::min(std::abs(value), largest_f16);
  const int exponent = std::max(std::ilogb(magnitude), -14);
  // Counted in steps of this exponent's last place, so rounding up carries into the exponent.
  const auto steps = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return (std::signbit(value) ? 0x8000 : 0) | (((exponent + 14) << 10) + steps);
}

std::vector<float> to_floats(const Tensor& tensor) {
  std::vector<float> values(static_cast<std::size_t>(tensor.rows) * tensor.columns);
  if (tensor.type == ElementType::f32) {
    std::memcpy(values.data(), tensor.data.get(), tensor.bytes().size());
    return values;
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, tensor.data.get() + 2 * i, 2);
    values[i] = tensor.type == ElementType::f16 ? from_f16(bits) : from_bf16(bits);
  }
  return values;
}

Tensor make_tensor(ElementType type, int rows, std::span<const float> values) {
  const int size = element_bytes(type);
  const auto bytes = std::make_shared<std::vector<std::byte>>(values.size() * size);
  for (std::size_t i = 0; i < values.size(); ++i) {
    auto bits = std::bit_cast<std::uint32_t>(values[i]);
    if (type == ElementType::bf16) bits >>= 16;
    if (type == ElementType::f16) bits = to_f16(values[i]);
    std::memcpy(bytes->data() + i * size, &bits, size);
  }
  return {type, rows, static_cast<int>(values.size() / rows), {bytes, bytes->data()}};
}

}  // namespace troupe
