#include "text/grammar/schema/shapes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <set>

namespace troupe::grammar {
namespace {

using Property = ObjectShape::Property;

template <class T>
void append_all(std::vector<T>& to, std::vector<T>& from) {
  to.insert(to.end(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
}

template <class T, class Key>
void drop_repeats(std::vector<T>& values, Key key) {
  if (values.size() < 2) return;
  std::set<decltype(key(values.front()))> seen;
  std::erase_if(values, [&](const T& value) { return !seen.insert(key(value)).second; });
}

/// An alternative that evaluates members stays, since `unevaluated*` may follow.
template <class Shape, class Evaluates>
void keep_only_any(std::vector<Shape>& shapes, Evaluates evaluates) {
  const auto any = std::ranges::find_if(shapes, [](const Shape& shape) { return is_any(shape); });
  if (shapes.size() < 2 || any == shapes.end()) return;
  Shape kept = std::move(*any);
  shapes.erase(any);
  std::erase_if(shapes, [&](const Shape& shape) { return !evaluates(shape); });
  shapes.push_back(std::move(kept));
}

Property apply_others(const ObjectShape& object, std::string_view name, Conditions& conditions) {
  Property property{.name = name};
  for (const ObjectShape::Others& others : object.every) {
    if (!is_any(others.keys) && !others.keys.holds(name)) continue;
    property.condition = conditions.both(property.condition, others.condition);
    property.evaluated |= others.evaluates;
  }
  return property;
}

/// Everything but `some`.
std::optional<ObjectShape> merge_objects(const ObjectShape& left, const ObjectShape& right,
                                         const ShapeContext& context) {
  ObjectShape merged{.every = left.every, .counts = intersect(left.counts, right.counts)};
  merged.every.insert(merged.every.end(), right.every.begin(), right.every.end());
  const std::size_t most = left.properties.size() + right.properties.size();
  context.budget.spend(8 + 2 * merged.every.size() + most * (2 + merged.every.size()) / 2);
  merged.properties.reserve(most);
  auto from_left = left.properties.begin();
  auto from_right = right.properties.begin();
  std::uint32_t required = 0;
  while (from_left != left.properties.end() || from_right != right.properties.end()) {
    const int order = from_left == left.properties.end() ? 1
                      : from_right == right.properties.end()
                          ? -1
                          : from_left->name.compare(from_right->name);
    const std::string_view name = order <= 0 ? from_left->name : from_right->name;
    context.budget.spend(lookup_cost(order <= 0 ? right : left, name));
    const Property first = order <= 0 ? *from_left++ : apply_others(left, name, context.conditions);
    const Property second =
        order >= 0 ? *from_right++ : apply_others(right, name, context.conditions);
    const Property both{name,
                        context.conditions.both(first.condition, second.condition),
                        first.required || second.required,
                        first.evaluated || second.evaluated,
                        {std::min(first.rank.as_written, second.rank.as_written),
                         std::min(first.rank.own_first, second.rank.own_first)}};
    if (both.required && both.condition == nothing) return std::nullopt;
    required += both.required ? 1 : 0;
    merged.properties.push_back(both);
  }
  if (merged.counts.empty() || required > merged.counts.max) return std::nullopt;
  return merged;
}

/// The ways in which `merged` can hold the key that `source` says exists.
std::vector<ObjectShape> place_some(const ObjectShape& merged, const ObjectShape& source,
                                    const ShapeContext& context) {
  const ObjectShape::Others& some = *source.some;
  std::vector<ObjectShape> ways;
  for (std::size_t index = 0; index < merged.properties.size(); ++index) {
    const Property& property = merged.properties[index];
    if (std::ranges::binary_search(source.properties, property.name, {}, &Property::name) ||
        !some.keys.holds(property.name)) {
      continue;
    }
    const ConditionId condition = context.conditions.both(property.condition, some.condition);
    if (condition == nothing) continue;
    if (property.required && condition == property.condition) return {merged};
    context.budget.spend(4 + merged.properties.size());
    ways.push_back(merged);
    ways.back().properties[index].condition = condition;
    ways.back().properties[index].required = true;
  }
  if (merged.is_closed()) return ways;
  ObjectShape unnamed = merged;
  if (!unnamed.some) {
    unnamed.some = some;
  } else if (context.bound == Bound::inner) {  // One key has to do for both.
    unnamed.some = {intersect(unnamed.some->keys, some.keys, context.budget),
                    context.conditions.both(unnamed.some->condition, some.condition)};
  }
  if (!unnamed.some->keys.empty()) ways.push_back(std::move(unnamed));
  return ways;
}

void intersect_strings(const Shapes& left, const Shapes& right, Shapes& out,
                       CompileBudget& budget) {
  std::ranges::set_intersection(left.listed_strings, right.listed_strings,
                                std::back_inserter(out.listed_strings));
  for (const auto& [listing, other] : {std::pair(&left, &right), std::pair(&right, &left)}) {
    budget.spend(listing->listed_strings.size() / 4);
    for (const StringSet& strings : other->strings) {
      for (const std::string_view text : listing->listed_strings) {
        budget.spend(is_any(strings) ? 1 : 4 + text.size());
        if (is_any(strings) || strings.holds(text)) out.listed_strings.push_back(text);
      }
    }
  }
  for (const StringSet& first : left.strings) {
    for (const StringSet& second : right.strings) {
      budget.spend(2);
      StringSet both = is_any(first)    ? second
                       : is_any(second) ? first
                                        : intersect(first, second, budget);
      if (!both.empty()) out.strings.push_back(std::move(both));
    }
  }
}

}  // namespace

NumberSet NumberTest::numbers() const {
  switch (kind) {
    case Kind::integer:
    case Kind::plain_integer:
      return negated ? NumberSet::non_multiples_of(1)
                     : NumberSet::integers(kind == Kind::plain_integer);
    case Kind::at_least:
    case Kind::above:
      return negated ? NumberSet::at_most(operands->front(), kind == Kind::at_least)
                     : NumberSet::at_least(operands->front(), kind == Kind::above);
    case Kind::multiple:
      return negated ? NumberSet::non_multiples_of(operands->front())
                     : NumberSet::multiples_of(operands->front());
    case Kind::listed:
      break;
  }
  return negated ? NumberSet::none_of(*operands) : NumberSet::one_of(*operands);
}

Property ObjectShape::property(std::string_view name, Conditions& conditions) const {
  const auto found = std::ranges::lower_bound(properties, name, {}, &Property::name);
  return found != properties.end() && found->name == name ? *found
                                                          : apply_others(*this, name, conditions);
}

bool ObjectShape::is_closed() const {
  return std::ranges::any_of(every, [](const Others& others) {
    return others.condition == nothing && is_any(others.keys);
  });
}

std::size_t lookup_cost(const ObjectShape& object, std::string_view name) {
  std::size_t cost = name.size() / 256;
  for (const ObjectShape::Others& others : object.every) {
    if (!is_any(others.keys)) cost += 1 + name.size() / 2;
  }
  return cost;
}

bool is_any(const StringSet& strings) {
  return strings.automaton() == any_text() && strings.lengths() == Counts{};
}

bool is_any(const ArrayShape& array) {
  return array.prefix.empty() && array.rest == anything && array.counts == Counts{} &&
         array.contains.empty() && !array.unique && array.evaluated == 0;
}

bool is_any(const ObjectShape& object) {
  return object.properties.empty() && object.every.empty() && !object.some &&
         object.counts == Counts{};
}

Shapes Shapes::all() {
  return {true, true, true, {NumberShape()}, {}, {StringSet()}, {ArrayShape()}, {ObjectShape()}};
}

bool Shapes::has_scalars() const {
  return null || true_value || false_value || !numbers.empty() || !listed_strings.empty() ||
         !strings.empty();
}

std::size_t Shapes::alternatives() const {
  return numbers.size() + strings.size() + arrays.size() + objects.size();
}

void Shapes::add(Shapes other) {
  null |= other.null;
  true_value |= other.true_value;
  false_value |= other.false_value;
  append_all(numbers, other.numbers);
  append_all(listed_strings, other.listed_strings);
  append_all(strings, other.strings);
  append_all(arrays, other.arrays);
  append_all(objects, other.objects);
}

void Shapes::tidy() {
  sort_unique(listed_strings);
  drop_repeats(numbers, [](const NumberShape& shape) { return shape.numbers.identity(); });
  drop_repeats(strings, [](const StringSet& set) {
    return std::tuple(set.automaton(), set.lengths().min, set.lengths().max);
  });
  keep_only_any(strings, [](const StringSet&) { return false; });
  if (!strings.empty() && is_any(strings.front())) listed_strings.clear();
  keep_only_any(arrays, [](const ArrayShape& array) { return array.evaluated > 0; });
  keep_only_any(objects, [](const ObjectShape& object) {
    return std::ranges::any_of(object.properties, &Property::evaluated) ||
           std::ranges::any_of(object.every, &ObjectShape::Others::evaluates);
  });
  if (alternatives() > max_alternatives) {
    throw Refusal(fmt::format("it leads to more than {} alternatives", max_alternatives));
  }
}

std::optional<NumberShape> intersect(const NumberShape& left, const NumberShape& right,
                                     const ShapeContext& context) {
  context.budget.spend(4 + left.tests.size() + right.tests.size());
  if (left.tests.empty() || right.tests.empty()) {
    const NumberShape& narrower = left.tests.empty() ? right : left;
    return narrower.numbers.empty() ? std::nullopt : std::optional(narrower);
  }
  NumberShape both{intersect(left.numbers, right.numbers, context.budget), left.tests};
  if (both.numbers.empty()) return std::nullopt;
  both.tests.insert(both.tests.end(), right.tests.begin(), right.tests.end());
  return both;
}

std::optional<ArrayShape> intersect(const ArrayShape& left, const ArrayShape& right,
                                    const ShapeContext& context) {
  ArrayShape both{.rest = context.conditions.both(left.rest, right.rest),
                  .counts = intersect(left.counts, right.counts),
                  .contains = left.contains,
                  .unique = left.unique ? left.unique : right.unique,
                  .evaluated = std::max(left.evaluated, right.evaluated)};
  const auto size = static_cast<std::uint32_t>(std::max(left.prefix.size(), right.prefix.size()));
  context.budget.spend(8 + size + left.contains.size() * (1 + right.contains.size()));
  for (std::uint32_t index = 0; index <= size; ++index) {
    if (index < size) {
      both.prefix.push_back(context.conditions.both(left.item(index), right.item(index)));
    }
    if (both.item(index) == nothing) both.counts.max = std::min(both.counts.max, index);
  }
  for (const ArrayShape::Contains& contains : right.contains) {
    if (std::ranges::count(left.contains, contains) == 0) both.contains.push_back(contains);
  }
  if (both.counts.empty()) return std::nullopt;
  return both;
}

std::vector<ObjectShape> intersect(const ObjectShape& left, const ObjectShape& right,
                                   const ShapeContext& context) {
  std::optional<ObjectShape> merged = merge_objects(left, right, context);
  std::vector<ObjectShape> ways;
  if (merged) ways.push_back(std::move(*merged));
  for (const ObjectShape* side : {&left, &right}) {
    if (!side->some) continue;
    std::vector<ObjectShape> placed;
    for (const ObjectShape& way : ways) {
      std::vector<ObjectShape> more = place_some(way, *side, context);
      append_all(placed, more);
    }
    ways = std::move(placed);
  }
  return ways;
}

Shapes intersect(const Shapes& left, const Shapes& right, const ShapeContext& context) {
  Shapes both{left.null && right.null, left.true_value && right.true_value,
              left.false_value && right.false_value};
  context.budget.spend(8);
  for (const NumberShape& first : left.numbers) {
    for (const NumberShape& second : right.numbers) {
      if (auto shape = intersect(first, second, context)) both.numbers.push_back(std::move(*shape));
    }
  }
  intersect_strings(left, right, both, context.budget);
  for (const ArrayShape& first : left.arrays) {
    for (const ArrayShape& second : right.arrays) {
      if (auto shape = intersect(first, second, context)) both.arrays.push_back(std::move(*shape));
    }
  }
  for (const ObjectShape& first : left.objects) {
    for (const ObjectShape& second : right.objects) {
      std::vector<ObjectShape> ways = intersect(first, second, context);
      append_all(both.objects, ways);
    }
  }
  both.tidy();
  return both;
}

}  // namespace troupe::grammar
