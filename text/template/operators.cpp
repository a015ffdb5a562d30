#include "text/template/operators.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <compare>

#include "text/template/access.hpp"
#include "text/template/format.hpp"
#include "text/template/print.hpp"
#include "text/template/strings.hpp"

namespace troupe::jinja {
namespace {

[[noreturn]] void fail_operands(std::string_view verb, const Value& left, const Value& right) {
  fail(fmt::format("cannot {} {} and {}", verb, left.description(), right.description()));
}

bool is_list_or_tuple(const Value& value) {
  return value.is_list(ListKind::list) || value.is_list(ListKind::tuple);
}

bool are_like_lists(const Value& left, const Value& right) {
  return left.is_list() && right.is_list(left.as_list().kind);
}

std::partial_ordering compare(const Value& left, const Value& right) {
  Budget::spend(1);
  if (left.is_integer() && right.is_integer()) return left.as_integer() <=> right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_number() <=> right.as_number();
  if (left.is_text() && right.is_text()) {
    Budget::spend_on_copy(std::min(left.as_text().size(), right.as_text().size()));
    return left.as_text().view() <=> right.as_text().view();
  }
  if (!is_list_or_tuple(left) || !are_like_lists(left, right)) fail_operands("order", left, right);
  const Items& lefts = left.as_list().items;
  const Items& rights = right.as_list().items;
  const auto [first, second] = std::ranges::mismatch(lefts, rights, equal);
  if (first == lefts.end() || second == rights.end()) return lefts.size() <=> rights.size();
  return compare(*first, *second);
}

bool contains(const Value& container, const Value& item) {
  if (container.is_text()) {
    return find(container.as_text().view(), item.as_text().view()) != std::string_view::npos;
  }
  if (container.is_dict()) return container.as_dict().find(item) != nullptr;
  const Value list = iterate(container);
  return std::ranges::any_of(list.as_list().items,
                             [&](const Value& other) { return equal(item, other); });
}

/// False on overflow.
bool checked_power(std::int64_t base, std::int64_t exponent, std::int64_t& result) {
  for (result = 1; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1 && __builtin_mul_overflow(result, base, &result)) return false;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return false;
  }
  return true;
}

/// Division rounds down, and a remainder takes the divisor's sign.
std::int64_t integer_arithmetic(Operator operation, std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  bool overflows = false;
  if (operation == Operator::add) {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (operation == Operator::subtract) {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (operation == Operator::multiply) {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else if (operation == Operator::power) {
    overflows = !checked_power(left, right, result);
  } else if (right == -1) {  // The processor traps on the smallest integer divided by -1.
    overflows = operation == Operator::floor_divide && __builtin_mul_overflow(left, right, &result);
  } else {
    const bool rounded_up = left % right != 0 && (left < 0) != (right < 0);
    result = operation == Operator::modulo ? left % right + (rounded_up ? right : 0)
                                           : left / right - rounded_up;
  }
  if (overflows) fail("an integer passes the limit of 64 bits");
  return result;
}

double real_arithmetic(Operator operation, double left, double right) {
  if (operation == Operator::add) return left + right;
  if (operation == Operator::subtract) return left - right;
  if (operation == Operator::multiply) return left * right;
  if (operation == Operator::divide) return left / right;
  if (operation == Operator::power) return std::pow(left, right);
  double remainder = std::fmod(left, right);
  if (remainder != 0 && (remainder < 0) != (right < 0)) remainder += right;
  if (operation == Operator::modulo) return std::copysign(remainder, right);
  return std::copysign(std::round((left - remainder) / right), left / right);
}

Value arithmetic(Operator operation, const Value& left, const Value& right) {
  constexpr const char* verbs[] = {"add",    "subtract", "multiply",         "divide",
                                   "divide", "divide",   "take the power of"};
  if (!left.is_number() || !right.is_number()) {
    fail_operands(verbs[static_cast<int>(operation)], left, right);
  }
  const bool divides = operation >= Operator::divide && operation <= Operator::modulo;
  const bool inverts = operation == Operator::power && right.as_number() < 0;
  if ((divides && !right.is_true()) || (inverts && !left.is_true())) fail("division by zero");
  if (left.is_integer() && right.is_integer() && operation != Operator::divide && !inverts) {
    return Value::integer(integer_arithmetic(operation, left.as_integer(), right.as_integer()));
  }
  return Value::real(real_arithmetic(operation, left.as_number(), right.as_number()));
}

Text concatenate(Text left, const Text& right) {
  left.append(right);
  return left;
}

Value add(const Value& left, const Value& right) {
  if (left.is_text() && right.is_text()) {
    if (left.as_text().is_markup() || right.as_text().is_markup()) {
      return concatenate(escape_html(left.as_text()), escape_html(right.as_text()));
    }
    return concatenate(left.as_text(), right.as_text());
  }
  if (is_list_or_tuple(left) && are_like_lists(left, right)) {
    Items items;
    items.reserve(left.as_list().items.size() + right.as_list().items.size());
    for (const Value* side : {&left, &right}) {
      items.insert(items.end(), side->as_list().items.begin(), side->as_list().items.end());
    }
    return Value::list(std::move(items), left.as_list().kind);
  }
  return arithmetic(Operator::add, left, right);
}

Value multiply(const Value& left, const Value& right) {
  if (left.is_integer() && (right.is_text() || right.is_list())) return multiply(right, left);
  if (left.is_text() && right.is_integer()) return repeat(left.as_text(), right.as_integer());
  if (is_list_or_tuple(left) && right.is_integer()) {
    const Items& once = left.as_list().items;
    const auto times = std::clamp<std::int64_t>(right.as_integer(), 0, max_list_items + 1);
    check_list_size(once.size() * times);
    Items items;
    while (items.size() < once.size() * times) items.insert(items.end(), once.begin(), once.end());
    return Value::list(std::move(items), left.as_list().kind);
  }
  return arithmetic(Operator::multiply, left, right);
}

}  // namespace

Value apply(Operator operation, const Value& left, const Value& right) {
  switch (operation) {
    case Operator::add:
      return add(left, right);
    case Operator::multiply:
      return multiply(left, right);
    case Operator::modulo:
      return left.is_text() ? format_percent(left.as_text(), right)
                            : arithmetic(operation, left, right);
    case Operator::concatenate:
      return concatenate(to_text(left), to_text(right)).as_markup(false);
    case Operator::equal:
      return Value::boolean(equal(left, right));
    case Operator::not_equal:
      return Value::boolean(!equal(left, right));
    case Operator::less:
      return Value::boolean(std::is_lt(compare(left, right)));
    case Operator::less_equal:
      return Value::boolean(std::is_lteq(compare(left, right)));
    case Operator::greater:
      return Value::boolean(std::is_gt(compare(left, right)));
    case Operator::greater_equal:
      return Value::boolean(std::is_gteq(compare(left, right)));
    case Operator::in:
      return Value::boolean(contains(right, left));
    case Operator::not_in:
      return Value::boolean(!contains(right, left));
    default:
      return arithmetic(operation, left, right);
  }
}

Value negate(const Value& value) {
  if (!value.is_integer()) return Value::real(-value.as_number());
  return Value::integer(integer_arithmetic(Operator::subtract, 0, value.as_integer()));
}

bool equal(const Value& left, const Value& right) {
  if (left.is_number() && right.is_number()) return std::is_eq(compare(left, right));
  Budget::spend(1);
  if (left.type() != right.type()) return false;
  if (left.is_text()) {
    return left.as_text().size() == right.as_text().size() && std::is_eq(compare(left, right));
  }
  if (left.is_undefined() || left.is_none() || left.is_same(right)) return true;
  if (are_like_lists(left, right)) {
    return std::ranges::equal(left.as_list().items, right.as_list().items, equal);
  }
  if (!left.is_dict() || length(left) != length(right)) return false;
  return std::ranges::all_of(left.as_dict().members(), [&](const Dict::Member& member) {
    const Value* other = right.as_dict().find(member.first);
    return other != nullptr && equal(member.second, *other);
  });
}

bool less(const Value& left, const Value& right) {
  return std::is_lt(compare(left, right));
}

}  // namespace troupe::jinja
