#include "text/grammar/schema/subtract.hpp"

#include <algorithm>

namespace troupe::grammar {
namespace {

std::vector<Counts> other_counts(Counts counts) {
  std::vector<Counts> others;
  if (counts.min > 0) others.push_back({0, counts.min - 1});
  if (counts.max < unlimited) others.push_back({counts.max + 1, unlimited});
  return others;
}

/// How many ways to fail other shapes are kept for one array or object shape. Late in the budget,
/// a narrower result is better than a refusal.
std::size_t max_ways_to_fail(const CompileBudget& budget) {
  return budget.share_spent() < 0.2 ? 64 : budget.share_spent() < 0.4 ? 8 : 2;
}

constexpr std::size_t max_unlikely_ways = 6;

/// A shape less another is the shape narrowed by each way to fail the other.
class Subtraction {
 public:
  Subtraction(const ShapeContext& context, const EmptinessTest& is_empty)
      : context_(context), conditions_(context.conditions), is_empty_(is_empty) {}

  void from_scalars(Shapes& shapes, const Shapes& other) const {
    shapes.null &= !other.null;
    shapes.true_value &= !other.true_value;
    shapes.false_value &= !other.false_value;
    for (const NumberShape& numbers : other.numbers) from_numbers(shapes, numbers);
    if (!other.listed_strings.empty() || !other.strings.empty()) from_strings(shapes, other);
  }

  /// `member` picks the arrays or the objects.
  template <class Shape>
  void from_containers(Shapes& shapes, std::span<const Shapes* const> others,
                       std::vector<Shape> Shapes::* member) const {
    std::vector<Shape> all;
    for (Shape& shape : shapes.*member) {
      std::vector<Shape> ways;
      ways.push_back(std::move(shape));
      for (const Shapes* other : others) {
        for (const Shape& taken : other->*member) ways = from_each(std::move(ways), taken);
      }
      all.insert(all.end(), std::make_move_iterator(ways.begin()),
                 std::make_move_iterator(ways.end()));
    }
    shapes.*member = std::move(all);
  }

 private:
  void from_numbers(Shapes& shapes, const NumberShape& taken) const {
    std::vector<NumberShape> left;
    for (NumberShape& shape : shapes.numbers) {
      if (!intersect(shape, taken, context_)) {
        left.push_back(std::move(shape));
        continue;
      }
      for (NumberTest test : taken.tests) {
        test.negated = !test.negated;
        auto narrowed = intersect(shape, NumberShape{test.numbers(), {test}}, context_);
        if (narrowed) left.push_back(std::move(*narrowed));
      }
    }
    shapes.numbers = std::move(left);
    if (shapes.numbers.size() > 1) shapes.tidy();
  }

  void from_strings(Shapes& shapes, const Shapes& other) const {
    context_.budget.spend(shapes.listed_strings.size() * (1 + 8 * other.strings.size()));
    std::erase_if(shapes.listed_strings, [&](std::string_view text) {
      return std::ranges::binary_search(other.listed_strings, text) ||
             std::ranges::any_of(other.strings,
                                 [&](const StringSet& set) { return set.holds(text); });
    });
    for (const StringSet& taken : other.strings) {
      if (is_any(taken)) shapes.strings.clear();
      if (shapes.strings.empty()) return;
      keep_strings(shapes, {.strings = complement(taken, context_.budget)});
    }
    if (shapes.strings.empty() || other.listed_strings.empty()) return;
    const std::vector<std::string> texts(other.listed_strings.begin(), other.listed_strings.end());
    const AutomatonPtr unlisted = none_of_texts(texts);
    context_.budget.spend(unlisted->bytes() / 32);
    keep_strings(shapes, {.strings = {StringSet(unlisted)}});
  }

  void keep_strings(Shapes& shapes, const Shapes& kept) const {
    shapes.strings = intersect(Shapes{.strings = shapes.strings}, kept, context_).strings;
  }

  template <class Shape>
  std::vector<Shape> from_each(std::vector<Shape> shapes, const Shape& taken) const {
    std::vector<Shape> left;
    std::vector<std::size_t> overlapping;
    for (std::size_t index = 0; index < shapes.size(); ++index) {
      if (are_disjoint(shapes[index], taken)) {
        left.push_back(shapes[index]);
      } else {
        overlapping.push_back(index);
      }
    }
    if (overlapping.empty()) return left;
    std::vector<Shape> ways = ways_to_fail(taken);
    const std::size_t likely = put_likely_first(ways, shapes[overlapping.front()], taken);
    std::size_t limit = std::max(max_ways_to_fail(context_.budget), left.size());
    for (std::size_t way = 0; way < ways.size(); ++way) {
      if (way == likely && context_.bound == Bound::inner) {
        limit = std::max(std::min(limit, max_unlikely_ways), left.size());
      }
      for (const std::size_t index : overlapping) {
        narrow_into(left, shapes[index], ways[way]);
        if (left.size() <= limit) continue;
        if (context_.bound == Bound::outer) return shapes;
        left.resize(limit);
        return left;
      }
    }
    return left;
  }

  /// Orders the ways so that those which a model would take survive the limit, and counts them.
  static std::size_t put_likely_first(const std::vector<ArrayShape>& ways, const ArrayShape&,
                                      const ArrayShape&) {
    return ways.size();
  }

  std::size_t put_likely_first(std::vector<ObjectShape>& ways, const ObjectShape& shape,
                               const ObjectShape& taken) const {
    const auto named_by = [](const ObjectShape& way) {
      return way.properties.size() == 1 && !way.some && way.every.empty();
    };
    const auto is_own = [&](const ObjectShape& way) {
      return !named_by(way) || !way.properties[0].required ||
             std::ranges::binary_search(shape.properties, way.properties[0].name, {},
                                        &ObjectShape::Property::name);
    };
    const auto discriminates = [&](const ObjectShape& way) {
      if (!named_by(way) || !is_own(way)) return false;
      const ConditionId own = shape.property(way.properties[0].name, conditions_).condition;
      return own != nothing &&
             is_empty_(conditions_.both(
                 own, taken.property(way.properties[0].name, conditions_).condition));
    };
    const auto foreign = std::stable_partition(ways.begin(), ways.end(), is_own);
    // Once a key of its own tells the object apart, it has no use for the other's keys.
    const bool has_discriminator =
        std::stable_partition(ways.begin(), foreign, discriminates) != ways.begin();
    return has_discriminator ? foreign - ways.begin() : ways.size();
  }

  bool are_disjoint(const ArrayShape& left, const ArrayShape& right) const {
    const std::optional<ArrayShape> both = intersect(left, right, context_);
    return !both || surely_empty(*both, conditions_, is_empty_);
  }

  bool are_disjoint(const ObjectShape& left, const ObjectShape& right) const {
    context_.budget.spend(2 + (left.properties.size() + right.properties.size()) / 8);
    if (intersect(left.counts, right.counts).empty()) return true;
    const auto both_at = [&](std::string_view name) {
      const ObjectShape::Property first = left.property(name, conditions_);
      const ObjectShape::Property second = right.property(name, conditions_);
      if (!first.required && !second.required) return anything;
      context_.budget.spend(1 + lookup_cost(left, name) + lookup_cost(right, name));
      return conditions_.both(first.condition, second.condition);
    };
    if (is_empty_(both_at(discriminator_))) return true;
    std::vector<std::pair<std::string_view, ConditionId>> required;
    for (const ObjectShape* side : {&left, &right}) {
      for (const ObjectShape::Property& property : side->properties) {
        if (!property.required) continue;
        required.emplace_back(property.name, both_at(property.name));
        if (required.back().second == nothing) return true;
      }
    }
    for (const auto& [name, condition] : required) {
      if (!is_empty_(condition)) continue;
      discriminator_ = name;
      return true;
    }
    return false;
  }

  void narrow_into(std::vector<ArrayShape>& out, const ArrayShape& shape,
                   const ArrayShape& way) const {
    std::optional<ArrayShape> both = intersect(shape, way, context_);
    if (both && !surely_empty(*both, conditions_, is_empty_)) out.push_back(std::move(*both));
  }

  void narrow_into(std::vector<ObjectShape>& out, const ObjectShape& shape,
                   const ObjectShape& way) const {
    if (are_disjoint(shape, way)) return;
    for (ObjectShape& both : intersect(shape, way, context_)) {
      if (!surely_empty(both, is_empty_)) out.push_back(std::move(both));
    }
  }

  std::vector<ArrayShape> ways_to_fail(const ArrayShape& array) const {
    std::vector<ArrayShape> ways;
    for (const Counts counts : other_counts(array.counts)) ways.push_back({.counts = counts});
    const auto size = static_cast<std::uint32_t>(array.prefix.size());
    for (std::uint32_t index = 0; index < size; ++index) {
      if (array.prefix[index] == anything) continue;
      context_.budget.spend(4 + index / 8);
      ways.push_back({.prefix = std::vector(index, anything), .counts = {index + 1, unlimited}});
      ways.back().prefix.push_back(conditions_.negate(array.prefix[index]));
    }
    if (array.rest == nothing) {
      ways.push_back({.counts = {size + 1, unlimited}});
    } else if (array.rest != anything) {
      ways.push_back({.counts = {size + 1, unlimited},
                      .contains = {{conditions_.negate(array.rest), {1, unlimited}, size}}});
    }
    for (const ArrayShape::Contains& contains : array.contains) {
      for (const Counts counts : other_counts(contains.counts)) {
        if (counts.max > 0) {
          ways.push_back({.contains = {{contains.condition, counts, contains.first}}});
        } else {
          ways.push_back({.prefix = std::vector(contains.first, anything),
                          .rest = conditions_.negate(contains.condition)});
        }
      }
    }
    // No shape says "two items are equal".
    if (array.unique && context_.bound == Bound::outer) ways.push_back({.counts = {2, unlimited}});
    return ways;
  }

  std::vector<ObjectShape> ways_to_fail(const ObjectShape& object) const {
    std::vector<ObjectShape> ways;
    context_.budget.spend(object.properties.size() * (8 + object.every.size()));
    ObjectShape only_names;  // So that "other keys" keeps its meaning.
    for (const ObjectShape::Property& property : object.properties) {
      only_names.properties.push_back({.name = property.name});
      if (property.required)
        ways.push_back({.properties = {{property.name, conditions_.negate(property.condition)}}});
    }
    for (const Counts counts : other_counts(object.counts)) ways.push_back({.counts = counts});
    for (const ObjectShape::Others& others : object.every) {
      if (others.condition == anything) continue;
      ways.push_back(only_names);
      ways.back().some = {others.keys, conditions_.negate(others.condition)};
    }
    for (const ObjectShape::Property& property : object.properties) {
      if (property.required || property.condition == anything) continue;
      ways.push_back(
          {.properties = {{property.name, conditions_.negate(property.condition), true}}});
    }
    if (object.some) {
      ways.push_back(only_names);
      ways.back().every = {{object.some->keys, conditions_.negate(object.some->condition)}};
    }
    return ways;
  }

  const ShapeContext& context_;
  Conditions& conditions_;
  const EmptinessTest& is_empty_;
  mutable std::string_view discriminator_;  // What told the last two objects apart.
};

}  // namespace

Shapes subtract(Shapes shapes, std::span<const Shapes* const> others, const ShapeContext& context,
                const EmptinessTest& is_empty) {
  const Subtraction subtraction(context, is_empty);
  context.budget.spend(others.size());
  for (const Shapes* other : others) subtraction.from_scalars(shapes, *other);
  subtraction.from_containers(shapes, others, &Shapes::arrays);
  subtraction.from_containers(shapes, others, &Shapes::objects);
  shapes.tidy();
  return shapes;
}

bool surely_empty(const ArrayShape& array, Conditions& conditions, const EmptinessTest& is_empty) {
  for (std::size_t index = 0; index < array.counts.min && index <= array.prefix.size(); ++index) {
    if (is_empty(array.item(index))) return true;
  }
  return std::ranges::any_of(array.contains, [&](const ArrayShape::Contains& contains) {
    return contains.counts.min > 0 && contains.first >= array.prefix.size() &&
           is_empty(conditions.both(array.rest, contains.condition));
  });
}

bool surely_empty(const ObjectShape& object, const EmptinessTest& is_empty) {
  return (object.some && is_empty(object.some->condition)) ||
         std::ranges::any_of(object.properties, [&](const ObjectShape::Property& property) {
           return property.required && is_empty(property.condition);
         });
}

}  // namespace troupe::grammar
