#include "text/grammar/numbers/number_set.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "text/grammar/numbers/spelling.hpp"

namespace troupe::grammar {
namespace numbers {
namespace {

constexpr std::size_t max_avoided_steps = 16;
constexpr double infinity = std::numeric_limits<double>::infinity();

/// True of 1e22 but not of 1e23, whose double is a little less.
bool spells_exact_integer(double value) {
  return std::abs(value) < 1e37 &&
         Decimal::of_double(value) == Decimal::of_integer(static_cast<__int128>(value));
}

/// A number in a schema.
struct Given {
  long double value = 0;  // Holds every double and every 64-bit integer.
  bool is_integer = false;

  static Given of(const json::Value& number) {
    if (number.is_integer()) return {static_cast<long double>(number.as_integer()), true};
    const double value = number.as_number();
    return {value, std::abs(value) < 0x1p63 && spells_exact_integer(value)};
  }

  Given operator-() const { return {-value, is_integer}; }
  double rounded() const { return static_cast<double>(value); }
  Decimal decimal() const {
    return is_integer ? Decimal::of_integer(static_cast<__int128>(value))
                      : Decimal::of_double(rounded());
  }
};

/// The greatest number in a form that keeps to an upper bound, both as written and as read.
Decimal last_below(const Given& bound, bool exclusive, Form form) {
  const bool beyond_doubles = std::abs(bound.value) > 0x1p53;
  const auto last_integer = [&] {
    return Decimal::of_integer(static_cast<__int128>(bound.value) - (exclusive ? 1 : 0));
  };
  if (form == whole_form && bound.is_integer) return last_integer();
  double last = bound.rounded();
  // A long integer in the schema was rounded when it was read, either way.
  const bool uncertain = form == whole_form && beyond_doubles;
  if (last > bound.value || (last == bound.value && (exclusive || uncertain))) {
    last = std::nextafter(last, -infinity);
  }
  const Decimal decimal = Decimal::of_double(last);
  return bound.is_integer && beyond_doubles ? std::min(decimal, last_integer()) : decimal;
}

/// Adds the numbers between two bounds. The negative side comes out in descending order.
void add_between(Conditions& conditions, const Given& lower, const Given& upper, bool exclusive) {
  Decimal low;
  Decimal high;
  for (const Form form : all_forms) {
    if (form != exponent_form) {
      low = -last_below(-lower, exclusive, form);
      high = last_below(upper, exclusive, form);
    }
    if (high < low) continue;
    const bool has_positive = Decimal{} < high;
    if (has_positive) {
      conditions.sides[0][form].push_back({Decimal{} < low ? low.size : least_double, high.size});
    }
    if (low.negative) {
      conditions.sides[1][form].push_back({high.negative ? high.size : least_double, low.size});
    }
    if (!high.negative && !(Decimal{} < low)) conditions.zero = true;
  }
}

Conditions between(const Given& lower, const Given& upper, bool exclusive) {
  Conditions conditions;
  add_between(conditions, lower, upper, exclusive);
  return conditions;
}

Conditions unbounded() {
  const Ranges all{{least_double, greatest_double}};
  return {.sides = {Side{all, all, all}, Side{all, all, all}}, .zero = true};
}

Step step_of(const json::Value& positive) {
  const Given given = Given::of(positive);
  if (!(given.value > 0 && given.value < infinity)) throw Refusal("`multipleOf` must be above 0");
  return Step::of(given.decimal().size);
}

void add_listed(Conditions& conditions, const Given& given) {
  const auto [negative, size] = given.decimal();
  if (size.digits == 0) {
    conditions.zero = true;
    return;
  }
  Side& side = conditions.sides[negative];
  if (given.is_integer || spells_exact_integer(given.rounded())) {
    side[whole_form].push_back({size, size});
  }
  if (given.rounded() != given.value) return;
  side[fraction_form].push_back({size, size});
  // Only where people write one, so that a wrong first digit is not led on to a listed number.
  if (size.decade < -2 || size.decade >= 16) side[exponent_form].push_back({size, size});
}

void put_in_order(Conditions& conditions) {
  for (Side& side : conditions.sides) {
    for (Ranges& ranges : side) {
      std::sort(ranges.begin(), ranges.end(),
                [](const Range& left, const Range& right) { return left.low < right.low; });
      ranges.erase(std::unique(ranges.begin(), ranges.end()), ranges.end());
    }
  }
}

std::size_t range_count(const Conditions& conditions) {
  std::size_t count = 0;
  for (const Side& side : conditions.sides) {
    for (const Ranges& ranges : side) count += ranges.size();
  }
  return count;
}

std::string identity_of(const Conditions& conditions) {
  std::string identity;
  const auto add = [&](const auto&... values) {
    (identity.append(reinterpret_cast<const char*>(&values), sizeof(values)), ...);
  };
  const Step step = conditions.step.value_or(Step{0, 0});
  add(conditions.zero, conditions.plain, conditions.listed, step.factor, step.exponent,
      conditions.avoided_steps.size());
  for (const Step& avoided : conditions.avoided_steps) add(avoided.factor, avoided.exponent);
  const Ranges* previous = nullptr;
  for (const Side& side : conditions.sides) {
    for (const Ranges& ranges : side) {
      const bool repeats = previous != nullptr && *previous == ranges;
      previous = &ranges;
      add(repeats);
      if (repeats) continue;
      add(ranges.size());
      for (const Range& range : ranges) {
        add(range.low.decade, range.low.digits);
        if (!conditions.listed) add(range.high.decade, range.high.digits);
      }
    }
  }
  return identity;
}

}  // namespace
}  // namespace numbers

struct NumberSet::Terms {
  explicit Terms(numbers::Conditions wanted)
      : conditions(std::move(wanted)),
        members(conditions),
        identity(numbers::identity_of(conditions)) {}

  static NumberSet make(numbers::Conditions conditions) {
    NumberSet set;
    set.terms_ = std::make_shared<const Terms>(std::move(conditions));
    return set;
  }

  numbers::Conditions conditions;
  numbers::Members members;
  std::string identity;
};

NumberSet::NumberSet() = default;

NumberSet NumberSet::integers(bool plain) {
  const auto make = [](bool is_plain) {
    numbers::Conditions conditions = numbers::unbounded();
    conditions.step = numbers::Step{};
    conditions.plain = is_plain;
    return Terms::make(std::move(conditions));
  };
  static const std::array sets{make(false), make(true)};
  return sets[plain];
}

NumberSet NumberSet::at_least(const json::Value& bound, bool exclusive) {
  return Terms::make(numbers::between(numbers::Given::of(bound), {numbers::infinity}, exclusive));
}

NumberSet NumberSet::at_most(const json::Value& bound, bool exclusive) {
  return Terms::make(numbers::between({-numbers::infinity}, numbers::Given::of(bound), exclusive));
}

NumberSet NumberSet::multiples_of(const json::Value& positive) {
  numbers::Conditions conditions = numbers::unbounded();
  conditions.step = numbers::step_of(positive);
  return Terms::make(std::move(conditions));
}

NumberSet NumberSet::non_multiples_of(const json::Value& positive) {
  numbers::Conditions conditions = numbers::unbounded();
  conditions.avoided_steps = {numbers::step_of(positive)};
  return Terms::make(std::move(conditions));
}

NumberSet NumberSet::one_of(std::span<const json::Value> values) {
  numbers::Conditions conditions{.listed = true};
  for (const json::Value& value : values)
    numbers::add_listed(conditions, numbers::Given::of(value));
  numbers::put_in_order(conditions);
  return Terms::make(std::move(conditions));
}

NumberSet NumberSet::none_of(std::span<const json::Value> values) {
  if (values.empty()) return {};
  std::vector<numbers::Given> holes{{-numbers::infinity}, {numbers::infinity}};
  for (const json::Value& value : values) holes.push_back(numbers::Given::of(value));
  std::sort(holes.begin(), holes.end(),
            [](const auto& left, const auto& right) { return left.value < right.value; });
  numbers::Conditions conditions;
  for (std::size_t index = 1; index < holes.size(); ++index) {
    numbers::add_between(conditions, holes[index - 1], holes[index], true);
  }
  numbers::put_in_order(conditions);
  return Terms::make(std::move(conditions));
}

NumberSet intersect(const NumberSet& left, const NumberSet& right, CompileBudget& budget) {
  if (!left.terms_ || left.terms_ == right.terms_) return right;
  if (!right.terms_) return left;
  const numbers::Conditions& one = left.terms_->conditions;
  const numbers::Conditions& other = right.terms_->conditions;
  budget.spend(32 + 6 * (numbers::range_count(one) + numbers::range_count(other)));
  numbers::Conditions both{.zero = one.zero && other.zero,
                           .plain = one.plain || other.plain,
                           .listed = one.listed || other.listed,
                           .step = one.step ? one.step : other.step};
  if (one.step && other.step) both.step = numbers::common_multiple(*one.step, *other.step);
  std::set_union(one.avoided_steps.begin(), one.avoided_steps.end(), other.avoided_steps.begin(),
                 other.avoided_steps.end(), std::back_inserter(both.avoided_steps));
  if (both.avoided_steps.size() > numbers::max_avoided_steps) {
    throw Refusal("more than " + std::to_string(numbers::max_avoided_steps) +
                  " negated `multipleOf` values apply to one number");
  }
  for (const bool negative : {false, true}) {
    for (const numbers::Form form : numbers::all_forms) {
      both.sides[negative][form] =
          numbers::overlap(one.sides[negative][form], other.sides[negative][form]);
    }
  }
  return NumberSet::Terms::make(std::move(both));
}

bool NumberSet::empty() const {
  if (!terms_) return false;
  const numbers::Members& members = terms_->members;
  return std::none_of(numbers::all_forms.begin(), numbers::all_forms.end(), [&](auto form) {
    return members.has_zero(form) || members.has_any(form, false) || members.has_any(form, true);
  });
}

std::uint32_t NumberSet::count_up_to(std::uint32_t limit, CompileBudget& budget) const {
  return terms_ ? terms_->members.count_up_to(limit, budget) : limit;
}

NumberSet::Continuation NumberSet::after(std::string_view prefix) const {
  return terms_ ? numbers::continue_member(terms_->members, prefix) : numbers::continue_any(prefix);
}

std::string NumberSet::representative(std::string_view prefix) const {
  return terms_ ? numbers::represent_member(terms_->members, prefix)
                : numbers::represent_any(prefix);
}

const std::string& NumberSet::identity() const {
  static const std::string any = "any";
  return terms_ ? terms_->identity : any;
}

std::size_t NumberSet::bytes() const {
  if (!terms_) return 0;
  return sizeof(Terms) + numbers::range_count(terms_->conditions) * sizeof(numbers::Range) +
         terms_->members.bytes() + terms_->identity.capacity();
}

}  // namespace troupe::grammar
