#include "text/grammar/numbers/decimal.hpp"

#include <charconv>
#include <cmath>
#include <limits>
#include <numeric>

#include "text/grammar/refusal.hpp"

namespace troupe::grammar::numbers {
namespace {

/// Reads what `to_chars` wrote in scientific form.
Magnitude read_scientific(const char* text, const char* end) {
  Magnitude size;
  int count = 0;
  for (; *text != 'e'; ++text) {
    if (*text == '.') continue;
    size.digits = 10 * size.digits + (*text - '0');
    ++count;
  }
  size.digits *= ten_to[max_digits - count];
  std::from_chars(text + (text[1] == '+' ? 2 : 1), end, size.decade);
  return size;
}

/// What ten to the `power` leaves of `factor`, when their common divisor is taken out.
std::uint64_t without_tens(std::uint64_t factor, int power) {
  for (int left = power; left > 0 && factor % 2 == 0; --left) factor /= 2;
  for (int left = power; left > 0 && factor % 5 == 0; --left) factor /= 5;
  return factor;
}

}  // namespace

Decimal Decimal::of_integer(__int128 value) {
  if (value == 0) return {};
  const auto digits = static_cast<Digits>(value < 0 ? -value : value);
  int decade = 0;
  while (digits >= ten_to[decade + 1]) ++decade;
  return {value < 0, {decade, digits * ten_to[max_digits - 1 - decade]}};
}

Decimal Decimal::of_double(double value) {
  if (value == 0) return {};
  if (!std::isfinite(value)) return {value < 0, {1000, ten_to[max_digits - 1]}};
  char text[32];
  const auto end =
      std::to_chars(text, std::end(text), std::abs(value), std::chars_format::scientific);
  return {value < 0, read_scientific(text, end.ptr)};
}

double nearest_double(const Magnitude& size) {
  constexpr int half = max_digits / 2;
  char text[64];
  const auto lower = static_cast<std::uint64_t>(size.digits % ten_to[half]);
  for (std::uint64_t rest = lower, place = max_digits; place > half; rest /= 10) {
    text[--place] = static_cast<char>('0' + rest % 10);
  }
  std::to_chars(text, text + half, static_cast<std::uint64_t>(size.digits / ten_to[half]));
  text[max_digits] = 'e';
  const auto end =
      std::to_chars(text + max_digits + 1, std::end(text), size.decade - (max_digits - 1));
  double value = 0;
  std::from_chars(text, end.ptr, value);
  return value;
}

Magnitude rounding_edge(double value) {
  const long double next = std::nextafter(value, std::numeric_limits<double>::infinity());
  if (std::isinf(next)) return Decimal::of_double(static_cast<double>(next)).size;
  char text[64];
  const auto end = std::to_chars(text, std::end(text), (next + value) / 2,
                                 std::chars_format::scientific, max_digits - 1);
  return read_scientific(text, end.ptr);
}

Step Step::of(const Magnitude& size) {
  constexpr int kept = 19;
  Step step{static_cast<std::uint64_t>(size.digits / ten_to[max_digits - kept]),
            size.decade + 1 - kept};
  for (; step.factor % 10 == 0; step.factor /= 10) ++step.exponent;
  return step;
}

Digits Step::period(int scale) const {
  if (exponent <= scale) return without_tens(factor, scale - exponent);
  const int zeros = exponent - scale;
  return zeros < max_digits && factor < ten_to[max_digits - zeros] ? factor * ten_to[zeros] : 0;
}

std::uint64_t common_multiple(std::uint64_t left, std::uint64_t right) {
  std::uint64_t multiple = 0;
  if (__builtin_mul_overflow(left / std::gcd(left, right), right, &multiple)) {
    throw Refusal("the `multipleOf` values that apply to one number have too many digits in all");
  }
  return multiple;
}

Step common_multiple(Step left, Step right) {
  if (left.exponent < right.exponent) std::swap(left, right);
  Step step{
      common_multiple(left.factor, without_tens(right.factor, left.exponent - right.exponent)),
      left.exponent};
  for (; step.factor % 10 == 0; step.factor /= 10) ++step.exponent;
  return step;
}

}  // namespace troupe::grammar::numbers
