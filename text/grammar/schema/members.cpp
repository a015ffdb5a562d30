#include <algorithm>

#include "text/grammar/schema/normalizer.hpp"

namespace troupe::grammar {

ObjectShape Normalizer::asserted_object(const Keywords& keywords, Bound bound) {
  using enum Keyword;
  ObjectShape object;
  // Draft 3's `required` is a flag, which the schema around this one reads.
  if (keywords.has(required) && !keywords.value(required).is_bool()) {
    keywords.array(required);
    object = keywords.blame(required, [&] { return requiring(keywords.value(required)); });
  }
  object.counts = keywords.counts(min_properties, max_properties);
  if (!keywords.has(property_names)) return object;

  const Shapes refused = keywords.blame(property_names, [&] {
    return without({.strings = {StringSet()}}, condition_of(keywords.child(property_names)),
                   opposite(bound));
  });
  for (const StringSet& keys : refused.strings) {
    object.every.push_back({keys, nothing});
    for (ObjectShape::Property& property : object.properties) {
      if (keys.holds(property.name)) property.condition = nothing;
    }
  }
  return object;
}

ObjectShape::Property Normalizer::required_property(std::string_view name) {
  return {.name = name, .required = true, .rank = {ObjectShape::Rank::undeclared + next_rank_++}};
}

ObjectShape Normalizer::requiring(const json::Value& names) {
  ObjectShape object;
  const auto require = [&](const json::Value& name) {
    if (!name.is_string()) throw Refusal("it must list the names of properties");
    object.properties.push_back(required_property(name.as_string()));
  };
  if (names.is_array()) {
    std::ranges::for_each(names.as_array(), require);
  } else {
    require(names);
  }
  budget_->spend(2 * object.properties.size());
  std::ranges::stable_sort(object.properties, {}, &ObjectShape::Property::name);
  const auto repeats = std::ranges::unique(object.properties, {}, &ObjectShape::Property::name);
  object.properties.erase(repeats.begin(), repeats.end());
  return object;
}

ObjectShape Normalizer::declared_object(const Keywords& keywords, std::uint32_t own_rank,
                                        Bound bound) {
  using enum Keyword;
  ObjectShape object;
  for (const json::Member& entry : keywords.object(pattern_properties)) {
    const NodeId schema = document_.child(keywords.child(pattern_properties), entry);
    const auto keys = [&](Bound of_keys) {
      return keywords.blame(pattern_properties,
                            [&] { return this->pattern(entry.first, of_keys); });
    };
    // A key that only some dialects match has to satisfy both this and `additionalProperties`.
    object.every.push_back({keys(bound), anything, true});
    if (const ConditionId condition = condition_of(schema); condition != anything) {
      object.every.push_back({keys(opposite(bound)), condition});
    }
  }
  std::vector<ObjectShape::Property> named;
  for (const json::Member& entry : keywords.object(properties)) {
    const ConditionId own = condition_of(document_.child(keywords.child(properties), entry));
    budget_->spend(object.every.size() * (1 + entry.first.size()));
    named.push_back({entry.first,
                     conditions_.both(own, object.property(entry.first, conditions_).condition),
                     entry.second["required"] == true,
                     true,
                     {next_rank_++, own_rank++}});
  }
  std::ranges::sort(named, {}, &ObjectShape::Property::name);
  object.properties = std::move(named);
  if (keywords.has(additional_properties)) {
    const ConditionId condition = condition_of(keywords.child(additional_properties));
    for (StringSet& keys :
         keywords.blame(additional_properties, [&] { return keys_outside(object.every); })) {
      object.every.push_back({std::move(keys), condition, true});
    }
  }
  return object;
}

/// The keys that none of the rules evaluates.
std::vector<StringSet> Normalizer::keys_outside(const std::vector<ObjectShape::Others>& rules) {
  Shapes inside;
  for (const ObjectShape::Others& rule : rules) {
    if (rule.evaluates) inside.strings.push_back(rule.keys);
  }
  const Shapes* taken = &inside;
  return without({.strings = {StringSet()}}, {&taken, 1}, Bound::inner).strings;
}

void Normalizer::close_unevaluated(Shapes& shapes, const Keywords& keywords) {
  if (keywords.has(Keyword::unevaluated_items)) {
    const ConditionId condition = condition_of(keywords.child(Keyword::unevaluated_items));
    for (ArrayShape& array : shapes.arrays) {
      for (std::size_t index = array.evaluated; index < array.prefix.size(); ++index) {
        array.prefix[index] = conditions_.both(array.prefix[index], condition);
      }
      if (array.evaluated != unlimited) array.rest = conditions_.both(array.rest, condition);
      array.evaluated = unlimited;
    }
  }
  if (!keywords.has(Keyword::unevaluated_properties)) return;
  const ConditionId condition = condition_of(keywords.child(Keyword::unevaluated_properties));
  for (ObjectShape& object : shapes.objects) {
    for (ObjectShape::Property& property : object.properties) {
      if (!property.evaluated) property.condition = conditions_.both(property.condition, condition);
      property.evaluated = true;
    }
    for (StringSet& keys : keywords.blame(Keyword::unevaluated_properties,
                                          [&] { return keys_outside(object.every); })) {
      object.every.push_back({std::move(keys), condition, true});
    }
  }
}

}  // namespace troupe::grammar
