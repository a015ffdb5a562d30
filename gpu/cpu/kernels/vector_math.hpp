#pragma once

#include <cstddef>
#include <utility>

#include "gpu/cpu/kernels/simd.hpp"

namespace troupe::cpu::TROUPE_ISA {

/// Adding this leaves a small float, rounded to nearest, as an integer in the low bits.
inline constexpr float rounding_shift = 0x1.8p23F;

/// Lanes past `count` are zero. No alignment is needed.
template <class Vector = Floats>
Vector load(const void* from, int count = lanes) {
  Vector vector{};
  __builtin_memcpy(&vector, from, sizeof vector / lanes * count);
  return vector;
}

template <class Vector>
void store(Vector vector, void* to, int count = lanes) {
  __builtin_memcpy(to, &vector, sizeof vector / lanes * count);
}

/// Calls `body(index, lanes in use)` for each vector of an array, the last of which may be short.
template <class Body>
void for_each_vector(int count, const Body& body) {
  int index = 0;
  for (; index + lanes <= count; index += lanes) body(index, lanes);
  if (index < count) body(index, count - index);
}

inline int least(int left, int right) {
  return left < right ? left : right;
}

/// `right` when either is NaN.
inline Floats greatest(Floats left, Floats right) {
  return left > right ? left : right;
}

inline Floats magnitude(Floats values) {
  return as<Floats>(as<Words>(values) & 0x7fffffff);
}

template <int Distance, class Vector, std::size_t... Lane>
Vector exchange(Vector vector, std::index_sequence<Lane...>) {
  return __builtin_shufflevector(vector, vector, (Lane ^ Distance)...);
}

/// Combines all lanes, the farthest apart first.
template <int Distance = lanes / 2, class Vector, class Combine>
auto fold(Vector vector, const Combine& combine) {
  vector = combine(vector, exchange<Distance>(vector, std::make_index_sequence<lanes>()));
  if constexpr (Distance == 1) {
    return vector[0];
  } else {
    return fold<Distance / 2>(vector, combine);
  }
}

inline float lane_sum(Floats values) {
  return fold(values, [](Floats left, Floats right) { return left + right; });
}

inline float lane_max(Floats values) {
  return fold(values, [](Floats left, Floats right) { return greatest(left, right); });
}

/// e^x for x <= 0, to about two units in the last place. NaN stays NaN. What is below e^-60 is 0,
/// which keeps slow subnormal numbers out of later products.
inline Floats exp_nonpositive(Floats x) {
  const Floats shifted = multiply_add(x, splat(1.44269504F), splat(rounding_shift));
  const Floats power = shifted - rounding_shift;
  // ln 2 in two parts, the first of which multiplies exactly.
  Floats rest = multiply_add(power, splat(-0.693359375F), x);
  rest = multiply_add(power, splat(2.12194440e-4F), rest);
  Floats series = multiply_add(rest, splat(1.0F / 720), splat(1.0F / 120));
  series = multiply_add(series, rest, splat(1.0F / 24));
  series = multiply_add(series, rest, splat(1.0F / 6));
  series = multiply_add(series, rest, splat(0.5F));
  series = multiply_add(series, rest, splat(1));
  series = multiply_add(series, rest, splat(1));
  const auto two_to_power = as<Floats>((as<Words>(shifted) + 127) << 23);
  return x < -60.0F ? Floats{} : series * two_to_power;
}

}  // namespace troupe::cpu::TROUPE_ISA
