#pragma once

#include <array>
#include <compare>
#include <cstdint>

namespace troupe::grammar::numbers {

using Digits = unsigned __int128;

/// Written before any exponent, zeros included. As many as `Digits` holds.
inline constexpr int max_digits = 38;

inline constexpr auto ten_to = [] {
  std::array<Digits, max_digits + 1> powers{1};
  for (std::size_t power = 1; power < powers.size(); ++power)
    powers[power] = 10 * powers[power - 1];
  return powers;
}();

/// A number without its sign: d.ddd times ten to the `decade`, padded to `max_digits` digits.
struct Magnitude {
  int decade = -1000;  // Zero is below all others.
  Digits digits = 0;

  auto operator<=>(const Magnitude&) const = default;
};

struct Decimal {
  bool negative = false;  // Never for zero.
  Magnitude size;

  static Decimal of_integer(__int128 value);
  /// The shortest that reads back as `value`. Infinity gives a number beyond every double.
  static Decimal of_double(double value);

  Decimal operator-() const { return {!negative && size.digits != 0, size}; }
  bool operator==(const Decimal&) const = default;
  bool operator<(const Decimal& other) const {
    if (negative != other.negative) return negative;
    return negative ? other.size < size : size < other.size;
  }
};

double nearest_double(const Magnitude& size);

/// Halfway from `value` to the next larger double, to `max_digits` digits.
Magnitude rounding_edge(double value);

/// `factor` times ten to the `exponent`. The factor does not end in 0.
struct Step {
  std::uint64_t factor = 1;
  int exponent = 0;

  /// `size` is that of a double or a 64-bit integer, and not zero.
  static Step of(const Magnitude& size);

  /// The least n for which n times ten to the `scale` is a multiple, or 0 if n is past `Digits`.
  Digits period(int scale) const;

  auto operator<=>(const Step&) const = default;
};

// Both throw Refusal if the factor would not fit.
std::uint64_t common_multiple(std::uint64_t left, std::uint64_t right);
Step common_multiple(Step left, Step right);

}  // namespace troupe::grammar::numbers
