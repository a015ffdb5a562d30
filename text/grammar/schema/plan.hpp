#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "text/grammar/schema/array_rule.hpp"
#include "text/grammar/schema/normalizer.hpp"

namespace troupe::grammar {

/// Every condition that a value may meet from a schema's root down, and which of them can be met.
class SchemaPlan {
 public:
  struct Array {
    const ArrayShape* shape = nullptr;
    /// For each slot, the condition of each variant. See `ArrayLayout`.
    std::vector<std::vector<ConditionId>> slots;
  };
  struct Object {
    /// Keys that no property names, in sets that do not overlap.
    struct Region {
      StringSet keys;
      ConditionId condition = anything;
    };

    const ObjectShape* shape = nullptr;
    std::vector<Region> others;
    std::vector<Region> needed_other;  // The choices for `ObjectShape::some`.
  };
  struct Value {
    ConditionId condition = anything;
    const Shapes* shapes = nullptr;
    std::vector<Array> arrays;
    std::vector<Object> objects;
    bool possible = false;
    bool in_unique_array = false;  // At some depth.
  };

  /// Throws Refusal, also when no value satisfies the root.
  SchemaPlan(Normalizer& normalizer, CompileBudget& budget);

  ConditionId root() const { return root_; }
  const Value& value(ConditionId condition) const { return values_[places_.at(condition)]; }
  bool possible(ConditionId condition) const { return value(condition).possible; }
  bool possible(const Array& array) const;
  bool possible(const Object& object) const;

  /// With only the variants that are possible.
  ArrayLayout layout(const Array& array, const std::function<Symbol(ConditionId)>& symbol_of) const;
  /// How many other keys there are, up to the least number of properties.
  std::uint32_t count_other_keys(const Object& object) const;

  /// Throws Refusal unless the items that must differ surely can.
  void check_unique(const Array& array) const;

 private:
  ConditionId reach(ConditionId condition);
  void expand(Value& value);
  Array plan_array(const ArrayShape& shape);
  Object plan_object(const ObjectShape& shape);
  const StringSet& unnamed_keys(const ObjectShape& shape);
  void find_possible();
  void find_unique_members();
  std::uint32_t count_values(ConditionId condition, std::uint32_t limit, int depth) const;
  std::string place_of(ConditionId condition) const;
  [[noreturn]] void refuse_impossible() const;

  Normalizer* normalizer_;
  CompileBudget* budget_;
  std::deque<Value> values_;
  std::unordered_map<ConditionId, std::size_t> places_;
  std::map<std::vector<std::string>, StringSet> unnamed_keys_;
  ConditionId root_;
};

}  // namespace troupe::grammar
