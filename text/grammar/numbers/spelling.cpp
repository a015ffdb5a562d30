#include "text/grammar/numbers/spelling.hpp"

#include <algorithm>

namespace troupe::grammar::numbers {
namespace {

constexpr int max_exponent_digits = 3;
constexpr std::string_view decimal_digits = "0123456789";

/// The start of a JSON number.
struct Prefix {
  bool negative = false;
  Lead lead;
  int whole_digits = 0;
  bool has_point = false;
  int fraction_digits = 0;
  bool has_exponent = false;
  char exponent_sign = 0;
  int exponent_digits = 0;
  int exponent = 0;  // Without its sign.

  Prefix() = default;
  explicit Prefix(std::string_view text) {
    for (const char byte : text) push(byte);
  }

  void push(char byte) {
    if (byte == '.') {
      has_point = true;
    } else if (byte == 'e' || byte == 'E') {
      has_exponent = true;
    } else if (byte == '-' || byte == '+') {
      if (has_exponent) exponent_sign = byte;
      negative = negative || !has_exponent;
    } else if (has_exponent) {
      exponent = 10 * exponent + (byte - '0');
      ++exponent_digits;
    } else {
      ++(has_point ? fraction_digits : whole_digits);
      lead.digits = 10 * lead.digits + (byte - '0');
      if (lead.digits != 0) ++lead.count;
    }
  }

  bool is_number() const {
    return (has_exponent ? exponent_digits : has_point ? fraction_digits : whole_digits) > 0;
  }
  /// Of the first significant digit, before any exponent.
  int decade() const { return lead.count - fraction_digits - 1; }
  bool suits_exponent() const { return whole_digits == 1 && decade() == 0; }

  /// The bytes that JSON and the limits on digits allow next.
  std::string_view next_bytes() const {
    if (has_exponent) {
      if (exponent_digits == max_exponent_digits) return "";
      return exponent_digits == 0 && exponent_sign == 0 ? "+-0123456789" : decimal_digits;
    }
    if (whole_digits == 0) return negative ? decimal_digits : "-0123456789";
    if (!is_number()) return decimal_digits;
    if (whole_digits + fraction_digits == max_digits) return "Ee";
    if (has_point) return "0123456789Ee";
    return lead.count == 0 ? ".Ee" : ".0123456789Ee";
  }
};

bool reaches_with_exponent(const Members& members, const Prefix& prefix, bool ended) {
  if (!prefix.suits_exponent()) return false;
  Members::Search search{.form = exponent_form, .negative = prefix.negative, .lead = prefix.lead};
  if (!prefix.has_exponent) {
    search.digits_owed = prefix.is_number() ? 0 : 1;
    return !ended && members.reaches(search);
  }
  search.ended = true;
  if (prefix.exponent_sign == 0 && prefix.exponent_digits == 0) return members.reaches(search);
  const int most_digits = ended ? prefix.exponent_digits : max_exponent_digits;
  for (int digits = prefix.exponent_digits, spread = 1; digits <= most_digits;
       ++digits, spread *= 10) {
    const int least = prefix.exponent * spread;
    const int greatest = least + spread - 1;
    search.first_decade = prefix.exponent_sign == '-' ? -greatest : least;
    search.last_decade = prefix.exponent_sign == '-' ? -least : greatest;
    if (members.reaches(search)) return true;
  }
  return false;
}

bool reaches_without_exponent(const Members& members, const Prefix& prefix, bool ended) {
  if (prefix.has_exponent) return false;
  for (const Form form : {whole_form, fraction_form}) {
    if (form == whole_form ? prefix.has_point : ended && !prefix.has_point) continue;
    Members::Search search{form, prefix.negative, prefix.lead};
    search.ended = ended;
    if (prefix.lead.count == 0) {
      if (members.has_zero(form)) return true;
      if (ended) continue;
      if (prefix.whole_digits > 0) search.last_decade = prefix.decade();
    } else {
      search.first_decade = prefix.decade();
      if (ended || prefix.has_point) search.last_decade = prefix.decade();
    }
    if (members.reaches(search)) return true;
  }
  return false;
}

/// Whether a member starts with the prefix, or with `ended`, is the prefix.
bool leads_to_member(const Members& members, const Prefix& prefix, bool ended) {
  if (reaches_without_exponent(members, prefix, ended)) return true;
  if (prefix.whole_digits == 0) return members.has_any(exponent_form, prefix.negative);
  return reaches_with_exponent(members, prefix, ended);
}

bool stays_finite(const Prefix& prefix) {
  if (prefix.exponent_sign == '-' || prefix.lead.count == 0) return true;
  return Magnitude{prefix.decade() + prefix.exponent,
                   prefix.lead.digits * ten_to[max_digits - prefix.lead.count]} <= greatest_double;
}

/// The text with other significant digits, as many as it had.
std::string with_lead(std::string_view text, const Prefix& prefix, Digits digits) {
  std::string changed(text);
  std::size_t place = prefix.has_exponent ? text.find_first_of("eE") : text.size();
  if (prefix.has_exponent) changed[place] = 'e';
  const auto write = [&](auto rest) {
    for (; rest != 0; rest /= 10) {
      if (changed[--place] == '.') --place;
      changed[place] = static_cast<char>('0' + rest % 10);
    }
  };
  if (digits >> 64 == 0) {
    write(static_cast<std::uint64_t>(digits));  // Far quicker to divide.
  } else {
    write(digits);
  }
  return changed;
}

}  // namespace

NumberSet::Continuation continue_member(const Members& members, std::string_view text) {
  const Prefix prefix(text);
  NumberSet::Continuation continuation;
  continuation.complete = prefix.is_number() && leads_to_member(members, prefix, true);
  for (const char byte : prefix.next_bytes()) {
    Prefix longer = prefix;
    longer.push(byte);
    if (leads_to_member(members, longer, false)) continuation.bytes += byte;
  }
  return continuation;
}

std::string represent_member(const Members& members, std::string_view text) {
  const Prefix prefix(text);
  if (prefix.whole_digits > 0 && prefix.negative && members.symmetric()) text.remove_prefix(1);
  if (prefix.lead.count == 0) return std::string(text);
  std::optional<int> scale = -prefix.fraction_digits;
  if (prefix.suits_exponent() && members.has_any(exponent_form, prefix.negative)) scale.reset();
  return with_lead(text, prefix, members.least_alike(prefix.negative, prefix.lead, scale));
}

NumberSet::Continuation continue_any(std::string_view text) {
  const Prefix prefix(text);
  if (!prefix.has_exponent) return {std::string(prefix.next_bytes()), prefix.is_number()};
  NumberSet::Continuation continuation{.complete = prefix.is_number()};
  for (const char byte : prefix.next_bytes()) {
    Prefix longer = prefix;
    longer.push(byte);
    if (stays_finite(longer)) continuation.bytes += byte;
  }
  return continuation;
}

std::string represent_any(std::string_view text) {
  const Prefix prefix(text);
  if (prefix.whole_digits > 0 && prefix.negative) text.remove_prefix(1);
  if (prefix.exponent_sign == '-' || prefix.exponent_digits > 0) {
    Prefix greatest = prefix;
    while (greatest.exponent_digits < max_exponent_digits) greatest.push('9');
    if (stays_finite(greatest)) return "0e-" + std::string(prefix.exponent_digits, '0');
    Prefix least = prefix;
    while (least.exponent_digits < max_exponent_digits) least.push('0');
    if (!stays_finite(least)) return prefix.exponent_digits == 1 ? "1e9" : "0e-000";
  }
  if (prefix.lead.count == 0) return std::string(text);
  // The digits matter only to whether the greatest exponent is one more or one less.
  const Digits edge = greatest_double.digits / ten_to[max_digits - prefix.lead.count];
  const Digits least = ten_to[prefix.lead.count - 1];
  const Digits digits = prefix.lead.digits;
  return with_lead(text, prefix, digits < edge ? least : digits > edge ? 2 * least : edge);
}

}  // namespace troupe::grammar::numbers
