#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/numbers/number_set.hpp"
#include "text/grammar/schema/conditions.hpp"
#include "text/grammar/strings/string_set.hpp"

// The normal form of a schema: for each JSON type, a list of alternatives with no logic left in
// them. What they ask of their members is only named, as conditions.

namespace troupe::grammar {

/// Some sets cannot be had exactly. Output is drawn from one that is at most too small, and so
/// what is subtracted from it must be at most too large.
enum class Bound { inner, outer };

inline Bound opposite(Bound bound) {
  return bound == Bound::inner ? Bound::outer : Bound::inner;
}

/// One keyword's test of a number, kept so that it can be negated.
struct NumberTest {
  enum class Kind { integer, plain_integer, at_least, above, multiple, listed };

  Kind kind = Kind::integer;
  std::shared_ptr<const json::Array> operands;
  bool negated = false;

  NumberSet numbers() const;
};

struct NumberShape {
  NumberSet numbers;
  std::vector<NumberTest> tests;
};

struct ArrayShape {
  /// From the item `first` on, `counts` of them satisfy the condition.
  struct Contains {
    ConditionId condition = anything;
    Counts counts;
    std::uint32_t first = 0;

    bool operator==(const Contains&) const = default;
  };

  std::vector<ConditionId> prefix;
  ConditionId rest = anything;
  Counts counts;
  std::vector<Contains> contains;
  std::optional<NodeId> unique;  // The schema that asks for it.
  std::uint32_t evaluated = 0;   // How many items `unevaluatedItems` leaves alone.

  ConditionId item(std::size_t index) const { return index < prefix.size() ? prefix[index] : rest; }
};

struct ObjectShape {
  /// Lower ranks are written first. Where `allOf` and its kind stand before a schema's own
  /// `properties`, "schema order" has two readings, and an object may follow either.
  struct Rank {
    static constexpr std::uint32_t undeclared = 1U << 31;  // Or more: in no `properties`.

    std::uint32_t as_written = ~std::uint32_t{0};
    std::uint32_t own_first = as_written;
  };
  struct Property {
    std::string_view name;
    ConditionId condition = anything;
    bool required = false;
    bool evaluated = false;  // `unevaluatedProperties` leaves it alone.
    Rank rank;
  };
  /// About the keys that `properties` does not name.
  struct Others {
    StringSet keys;
    ConditionId condition = anything;
    bool evaluates = false;
  };

  std::vector<Property> properties;  // By name.
  std::vector<Others> every;         // Each such key has such a value.
  std::optional<Others> some;        // There is such a key, with such a value.
  Counts counts;

  /// The property, or what `every` makes of that name.
  Property property(std::string_view name, Conditions& conditions) const;
  bool is_closed() const;
};

struct Shapes {
  bool null = false;
  bool true_value = false;
  bool false_value = false;
  std::vector<NumberShape> numbers;
  std::vector<std::string_view> listed_strings;  // Sorted.
  std::vector<StringSet> strings;
  std::vector<ArrayShape> arrays;
  std::vector<ObjectShape> objects;

  static Shapes all();

  bool has_scalars() const;
  bool empty() const { return !has_scalars() && arrays.empty() && objects.empty(); }
  std::size_t alternatives() const;

  /// Unites. Call `tidy` after the last one.
  void add(Shapes other);
  /// Drops repeats, and alternatives beside one that allows everything. Throws Refusal past
  /// `max_alternatives`.
  void tidy();

  static constexpr std::size_t max_alternatives = 4096;
};

/// In a `CompileBudget`, of finding out what the object asks of a name.
std::size_t lookup_cost(const ObjectShape& object, std::string_view name);

bool is_any(const StringSet& strings);
bool is_any(const ArrayShape& array);
bool is_any(const ObjectShape& object);

/// What the algebra of shapes works with.
struct ShapeContext {
  Conditions& conditions;
  CompileBudget& budget;
  Bound bound;
};

std::optional<NumberShape> intersect(const NumberShape& left, const NumberShape& right,
                                     const ShapeContext& context);
std::optional<ArrayShape> intersect(const ArrayShape& left, const ArrayShape& right,
                                    const ShapeContext& context);
/// Several, when a property of one side may be the key that the other says exists.
std::vector<ObjectShape> intersect(const ObjectShape& left, const ObjectShape& right,
                                   const ShapeContext& context);
Shapes intersect(const Shapes& left, const Shapes& right, const ShapeContext& context);

}  // namespace troupe::grammar
