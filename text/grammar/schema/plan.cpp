#include "text/grammar/schema/plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "text/grammar/schema/object_rule.hpp"

namespace troupe::grammar {
namespace {

using Region = SchemaPlan::Object::Region;

/// Cuts the regions by the rule's keys, and adds its condition inside them.
std::vector<Region> cut_regions(const std::vector<Region>& regions, const ObjectShape::Others& rule,
                                Conditions& conditions, CompileBudget& budget) {
  std::vector<Region> cut;
  const auto add = [&](const StringSet& first, const StringSet& second, ConditionId condition) {
    if (condition == nothing) return;
    budget.spend(4);
    StringSet keys = is_any(second) ? first : intersect(first, second, budget);
    if (!keys.empty()) cut.push_back({std::move(keys), condition});
  };
  const std::vector<StringSet> outside =
      is_any(rule.keys) ? std::vector<StringSet>() : complement(rule.keys, budget);
  for (const Region& region : regions) {
    add(region.keys, rule.keys, conditions.both(region.condition, rule.condition));
    for (const StringSet& keys : outside) add(region.keys, keys, region.condition);
  }
  return cut;
}

std::vector<Counts> counters_of(const ArrayShape& shape) {
  std::vector<Counts> counters;
  for (const ArrayShape::Contains& contains : shape.contains) counters.push_back(contains.counts);
  return counters;
}

}  // namespace

SchemaPlan::SchemaPlan(Normalizer& normalizer, CompileBudget& budget)
    : normalizer_(&normalizer),
      budget_(&budget),
      root_(reach(normalizer.condition_of(Document::root))) {
  std::size_t index = 0;
  try {
    for (; index < values_.size(); ++index) expand(values_[index]);
  } catch (const PlacedRefusal&) {
    throw;
  } catch (const Refusal& refusal) {
    throw PlacedRefusal(fmt::format("the schema at {} is refused: {}",
                                    place_of(values_[index].condition), refusal.what()));
  }
  find_possible();
  if (!possible(root_)) refuse_impossible();
  find_unique_members();
}

ConditionId SchemaPlan::reach(ConditionId condition) {
  if (places_.try_emplace(condition, values_.size()).second) values_.push_back({condition});
  budget_->spend(1);
  return condition;
}

void SchemaPlan::expand(Value& value) {
  value.shapes = &normalizer_->shapes_of(value.condition, Bound::inner);
  value.possible = value.shapes->has_scalars();
  for (const ArrayShape& array : value.shapes->arrays) value.arrays.push_back(plan_array(array));
  for (const ObjectShape& object : value.shapes->objects) {
    value.objects.push_back(plan_object(object));
  }
}

SchemaPlan::Array SchemaPlan::plan_array(const ArrayShape& shape) {
  if (shape.contains.size() > ArrayLayout::max_counters) {
    throw Refusal(fmt::format("an array may have at most {} 'contains' or negated 'items'",
                              ArrayLayout::max_counters));
  }
  Conditions& conditions = normalizer_->conditions();
  std::size_t last_slot = shape.prefix.size();
  for (const ArrayShape::Contains& contains : shape.contains) {
    last_slot = std::max<std::size_t>(last_slot, contains.first);
  }
  ArrayLayout::count_tallies(counters_of(shape));  // Refuses while the place is known.
  Array array{&shape};
  for (std::size_t slot = 0; slot <= last_slot; ++slot) {
    std::vector<ConditionId> variants{shape.item(slot)};
    for (const ArrayShape::Contains& contains : shape.contains) {
      const bool counts = slot >= contains.first;
      // Under a maximum, an item that matches has to be counted.
      const ConditionId uncounted = counts && contains.counts.max != unlimited
                                        ? conditions.negate(contains.condition)
                                        : anything;
      for (std::size_t index = 0, size = variants.size(); index < size; ++index) {
        variants.push_back(counts ? conditions.both(variants[index], contains.condition) : nothing);
        variants[index] = conditions.both(variants[index], uncounted);
      }
    }
    for (const ConditionId variant : variants) reach(variant);
    array.slots.push_back(std::move(variants));
  }
  return array;
}

SchemaPlan::Object SchemaPlan::plan_object(const ObjectShape& shape) {
  Object object{&shape};
  for (const ObjectShape::Property& property : shape.properties) reach(property.condition);
  if (shape.is_closed()) return object;

  Conditions& conditions = normalizer_->conditions();
  object.others = {{StringSet(), anything}};
  for (const ObjectShape::Others& rule : shape.every) {
    if (rule.condition == anything) continue;
    object.others = cut_regions(object.others, rule, conditions, *budget_);
    if (object.others.size() > ObjectLayout::max_others) {
      throw Refusal(fmt::format("its 'patternProperties' overlap in more than {} ways",
                                ObjectLayout::max_others));
    }
  }
  if (!shape.properties.empty()) {
    const StringSet& unnamed = unnamed_keys(shape);
    for (Region& region : object.others) region.keys = intersect(region.keys, unnamed, *budget_);
    std::erase_if(object.others, [](const Region& region) { return region.keys.empty(); });
  }
  for (const Region& region : object.others) {
    reach(region.condition);
    if (!shape.some) continue;
    StringSet keys = intersect(region.keys, shape.some->keys, *budget_);
    if (keys.empty()) continue;
    object.needed_other.push_back(
        {std::move(keys), reach(conditions.both(region.condition, shape.some->condition))});
  }
  return object;
}

const StringSet& SchemaPlan::unnamed_keys(const ObjectShape& shape) {
  std::vector<std::string> names;
  for (const ObjectShape::Property& property : shape.properties) {
    budget_->spend(2 + property.name.size() / 16);
    names.emplace_back(property.name);
  }
  const auto [known, is_new] = unnamed_keys_.try_emplace(std::move(names));
  if (is_new) {
    known->second = StringSet(none_of_texts(known->first));
    budget_->spend(known->second.automaton()->bytes() / 32);
  }
  return known->second;
}

void SchemaPlan::find_unique_members() {
  std::vector<const Value*> marked;
  const auto mark = [&](ConditionId condition) {
    Value& member = values_[places_.at(condition)];
    if (!std::exchange(member.in_unique_array, true)) marked.push_back(&member);
  };
  const auto mark_items = [&](const Array& array) {
    for (const std::vector<ConditionId>& slot : array.slots) std::ranges::for_each(slot, mark);
  };
  for (const Value& value : values_) {
    for (const Array& array : value.arrays) {
      if (array.shape->unique) mark_items(array);
    }
  }
  while (!marked.empty()) {
    const Value& value = *marked.back();
    marked.pop_back();
    std::ranges::for_each(value.arrays, mark_items);
    for (const Object& object : value.objects) {
      for (const ObjectShape::Property& property : object.shape->properties)
        mark(property.condition);
      for (const Region& region : object.others) mark(region.condition);
      for (const Region& region : object.needed_other) mark(region.condition);
    }
  }
}

// The least fixed point: a value is possible once it can be built from possible members.
// Members were mostly reached after their parents, so going backwards takes few passes.
void SchemaPlan::find_possible() {
  const auto is_possible = [&](const auto& container) { return possible(container); };
  for (bool changed = true; changed;) {
    changed = false;
    budget_->spend(values_.size() / 4);
    for (auto value = values_.rbegin(); value != values_.rend(); ++value) {
      if (value->possible) continue;
      value->possible = std::ranges::any_of(value->objects, is_possible) ||
                        std::ranges::any_of(value->arrays, is_possible);
      changed |= value->possible;
    }
  }
}

bool SchemaPlan::possible(const Array& array) const {
  return layout(array, [](ConditionId) { return Symbol(); }).can_finish(0, 0);
}

bool SchemaPlan::possible(const Object& object) const {
  const ObjectShape& shape = *object.shape;
  budget_->spend(1 + shape.properties.size());
  std::uint64_t least = shape.some ? 1 : 0;
  std::uint64_t most = count_other_keys(object);
  for (const ObjectShape::Property& property : shape.properties) {
    if (property.required && !possible(property.condition)) return false;
    least += property.required ? 1 : 0;
    most += possible(property.condition) ? 1 : 0;
  }
  const bool has_needed_other = std::ranges::any_of(
      object.needed_other, [&](const Region& region) { return possible(region.condition); });
  return least <= shape.counts.max && most >= shape.counts.min && (!shape.some || has_needed_other);
}

ArrayLayout SchemaPlan::layout(const Array& array,
                               const std::function<Symbol(ConditionId)>& symbol_of) const {
  std::vector<std::vector<ArrayLayout::Variant>> slots;
  for (const std::vector<ConditionId>& variants : array.slots) {
    budget_->spend(2 + variants.size());
    slots.emplace_back();
    for (std::uint32_t raises = 0; raises < variants.size(); ++raises) {
      if (possible(variants[raises])) slots.back().push_back({raises, symbol_of(variants[raises])});
    }
  }
  return {std::move(slots), array.shape->counts, counters_of(*array.shape), *budget_};
}

std::uint32_t SchemaPlan::count_other_keys(const Object& object) const {
  const std::uint32_t limit = object.shape->counts.min;
  std::uint32_t count = 0;
  for (const Region& region : object.others) {
    if (count < limit && possible(region.condition)) {
      count += region.keys.count_up_to(limit - count, *budget_);
    }
  }
  return count;
}

/// Never more than there are.
std::uint32_t SchemaPlan::count_values(ConditionId condition, std::uint32_t limit,
                                       int depth) const {
  constexpr int max_count_depth = 4;
  const Value& of = value(condition);
  if (!of.possible || depth == max_count_depth) return of.possible ? 1 : 0;
  const Shapes& shapes = *of.shapes;
  budget_->spend(1 + shapes.alternatives());
  // Alternatives of one type may overlap, so only the largest counts.
  std::uint64_t numbers = 0;
  std::uint64_t strings = shapes.listed_strings.size();
  std::uint64_t arrays = 0;
  std::uint64_t objects = 0;
  const auto at_least = [](std::uint64_t& count, std::uint64_t other) {
    count = std::max(count, other);
  };
  for (const NumberShape& shape : shapes.numbers) {
    at_least(numbers, shape.numbers.count_up_to(limit, *budget_));
  }
  for (const StringSet& set : shapes.strings) at_least(strings, set.count_up_to(limit, *budget_));
  for (const Array& array : of.arrays) {
    if (!possible(array)) continue;
    const bool varies = array.shape->contains.empty() && array.shape->counts.max > 0;
    at_least(arrays, 1);
    if (varies) at_least(arrays, count_values(array.slots[0][0], limit, depth + 1));
  }
  for (const Object& object : of.objects) {
    if (!possible(object)) continue;
    std::uint64_t product = 1;
    if (object.shape->counts.max == unlimited) {
      for (const ObjectShape::Property& property : object.shape->properties) {
        if (product >= limit) break;
        const bool may_be_absent = !property.required && object.shape->counts.min == 0;
        product *= std::max(1U, count_values(property.condition, limit, depth + 1) + may_be_absent);
      }
      for (const Region& region : object.others) {
        if (possible(region.condition) && region.keys.count_up_to(limit, *budget_) == limit &&
            object.shape->counts.min <= 1) {
          product = limit;
        }
      }
    }
    at_least(objects, product);
  }
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(
      limit,
      numbers + strings + arrays + objects + shapes.null + shapes.true_value + shapes.false_value));
}

void SchemaPlan::check_unique(const Array& array) const {
  const ArrayShape& shape = *array.shape;
  const auto refuse = [&](std::string_view reason) {
    normalizer_->document().refuse(*shape.unique, "uniqueItems", reason);
  };
  if (!shape.contains.empty()) {
    const ArrayShape::Contains& contains = shape.contains.front();
    if (shape.contains.size() > 1 || array.slots.size() > 1 ||
        contains.counts != Counts{1, unlimited}) {
      refuse("beside it, only one plain 'contains' is supported, and no tuple");
    }
  }
  // Item i can avoid the i before it when it has i + 1 values.
  for (std::uint32_t slot = 0; slot < array.slots.size() && slot < shape.counts.min; ++slot) {
    const std::uint32_t needed = slot + 1 == array.slots.size() ? shape.counts.min : slot + 1;
    if (needed > 1 && count_values(array.slots[slot][0], needed, 0) < needed) {
      refuse(fmt::format("'minItems' needs {} different items, and there may not be that many",
                         shape.counts.min));
    }
  }
}

std::string SchemaPlan::place_of(ConditionId condition) const {
  const std::vector<Term> terms = normalizer_->conditions().terms(condition);
  if (terms.empty()) return "#";
  const Term& term = terms.front();
  return term.kind == Term::Kind::negation ? place_of(term.id)
                                           : normalizer_->document().path(term.id);
}

// Blames the deepest member that has to be there and cannot be.
void SchemaPlan::refuse_impossible() const {
  ConditionId blamed = root_;
  for (std::unordered_set<ConditionId> seen; seen.insert(blamed).second;) {
    const Value& of = value(blamed);
    if (of.objects.size() + of.arrays.size() != 1) break;
    const auto blame = [&](ConditionId member) {
      if (member != nothing && !possible(member)) blamed = member;
    };
    for (const Object& object : of.objects) {
      for (const ObjectShape::Property& property : object.shape->properties) {
        if (property.required) blame(property.condition);
      }
    }
    for (const Array& array : of.arrays) {
      if (array.shape->counts.min > 0) blame(array.slots[0][0]);
    }
  }
  std::string keywords;
  const std::vector<Term> terms = normalizer_->conditions().terms(blamed);
  if (terms.front().kind == Term::Kind::schema) {
    const Keywords written(normalizer_->document(), terms.front().id);
    for (const Keyword keyword : written.present()) {
      keywords +=
          fmt::format("{}'{}'", keywords.empty() ? ", with its " : ", ", written.name(keyword));
    }
  }
  throw PlacedRefusal(fmt::format("no value can be written that satisfies the schema at {}{}",
                                  place_of(blamed), keywords));
}

}  // namespace troupe::grammar
