#include "text/grammar/schema/normalizer.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace troupe::grammar {
namespace {

/// How many members deep to look for a contradiction. Missing one only costs alternatives.
constexpr int max_emptiness_depth = 16;

class Nesting {
 public:
  explicit Nesting(int& depth) : depth_(++depth) {}
  ~Nesting() { --depth_; }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;

 private:
  int& depth_;
};

Shapes all_but_objects(ObjectShape object) {
  Shapes shapes = Shapes::all();
  shapes.objects.front() = std::move(object);
  return shapes;
}

}  // namespace

Normalizer::Normalizer(const json::Value& schema, const JsonOptions& options, CompileBudget& budget)
    : budget_(&budget), options_(options), document_(schema, budget), conditions_(budget) {}

ConditionId Normalizer::condition_of(NodeId schema) {
  // Bare references are followed here, so that all uses of a definition share its rules.
  for (int hops = 0; hops < max_depth; ++hops) {
    const json::Value& value = document_.value(schema);
    if (value.is_bool()) return value.as_bool() ? anything : nothing;
    if (!value.is_object()) break;
    const Keywords keywords(document_, schema);
    budget_->spend(4 + value.as_object().size());
    if (keywords.present().empty()) return anything;
    if (keywords.present().size() > 1 || !keywords.has(Keyword::ref)) break;
    schema = document_.resolve(schema, "$ref", keywords.string(Keyword::ref));
  }
  return conditions_.of({Term::Kind::schema, schema});
}

const Shapes& Normalizer::shapes_of(ConditionId condition, Bound bound) {
  auto& known = shapes_[static_cast<std::size_t>(bound)];
  if (const auto found = known.find(condition); found != known.end()) return found->second;
  Shapes shapes = Shapes::all();
  std::vector<const Shapes*> negated;
  for (const Term& term : conditions_.terms(condition)) {
    if (term.kind == Term::Kind::schema) {
      shapes = narrow(std::move(shapes), term.id, bound);
    } else if (term.kind == Term::Kind::constant) {
      shapes = intersect(shapes, of_constants({term.id}), context(bound));
    } else {
      const Nesting nesting(depth_);
      if (depth_ > max_depth) throw Refusal("its negations nest too deeply");
      negated.push_back(&shapes_of(term.id, opposite(bound)));
    }
  }
  if (!negated.empty()) shapes = without(std::move(shapes), negated, bound);
  budget_->spend(16);
  return known.try_emplace(condition, std::move(shapes)).first->second;
}

Shapes Normalizer::narrow(Shapes shapes, NodeId schema, Bound bound) {
  const json::Value& value = document_.value(schema);
  if (value.is_bool()) return value.as_bool() ? std::move(shapes) : Shapes();
  if (!value.is_object()) {
    throw PlacedRefusal(fmt::format("the schema at {} must be an object, true or false, but is {}",
                                    document_.path(schema), value.type_name()));
  }
  const Nesting nesting(depth_);
  if (depth_ > max_depth) {
    throw Refusal(
        fmt::format("it leads back to itself, or through more than {} schemas", max_depth));
  }
  budget_->spend(16 + value.as_object().size());
  const Keywords keywords(document_, schema);
  if (!keywords.has(Keyword::unevaluated_items) && !keywords.has(Keyword::unevaluated_properties)) {
    return narrow_by_keywords(std::move(shapes), keywords, bound);
  }
  // These two see only what this schema evaluates. Each branch of an `anyOf` counts alone here,
  // which is too strict for an outer bound.
  const Nesting asking(unevaluated_depth_);
  Shapes own = narrow_by_keywords(Shapes::all(), keywords, bound);
  if (bound == Bound::inner) close_unevaluated(own, keywords);
  return intersect(shapes, own, context(bound));
}

Shapes Normalizer::narrow_by_keywords(Shapes shapes, const Keywords& keywords, Bound bound) {
  if (keywords.has_any(Keyword::type, Keyword::max_properties)) {
    shapes = intersect(shapes, asserted(keywords, bound), context(bound));
  }
  const std::uint32_t own_rank = next_rank_;
  next_rank_ += static_cast<std::uint32_t>(keywords.object(Keyword::properties).size());
  const auto declare_members = [&] {
    if (shapes.objects.empty()) return std::move(shapes);
    return intersect(shapes, all_but_objects(declared_object(keywords, own_rank, bound)),
                     context(bound));
  };
  if (!keywords.has(Keyword::properties) &&
      keywords.has_any(Keyword::pattern_properties, Keyword::additional_properties)) {
    shapes = declare_members();
  }
  for (const auto& [first, last] :
       {std::pair(Keyword::ref, Keyword::properties), std::pair(Keyword::if_, Keyword::disallow)}) {
    for (const Keyword keyword : keywords.present()) {
      if (keyword < first || keyword > last || shapes.empty()) continue;
      shapes = keywords.blame(keyword, [&] {
        return keyword == Keyword::properties
                   ? declare_members()
                   : narrow_by(std::move(shapes), keywords, keyword, bound);
      });
    }
  }
  return shapes;
}

Shapes Normalizer::narrow_by(Shapes shapes, const Keywords& keywords, Keyword keyword,
                             Bound bound) {
  using enum Keyword;
  if (keyword == all_of || keyword == any_of || keyword == one_of) keywords.array(keyword);
  if (keyword == any_of || keyword == one_of) {
    if (const auto listed = of_constant_branches(keywords.children(keyword), keyword == one_of)) {
      return intersect(shapes, *listed, context(bound));
    }
  }
  switch (keyword) {
    case ref:
    case dynamic_ref:
    case recursive_ref:
      return narrow(
          std::move(shapes),
          document_.resolve(keywords.node(), keywords.name(keyword), keywords.string(keyword)),
          bound);
    case all_of:
    case extends:
      for (const NodeId part : keywords.children(keyword)) {
        shapes = narrow(std::move(shapes), part, bound);
      }
      return shapes;
    case any_of: {
      Shapes united;
      for (const NodeId branch : keywords.children(keyword)) {
        united.add(narrow(copy_of(shapes), branch, bound));
      }
      united.tidy();
      return united;
    }
    case one_of:
      return narrow_one_of(shapes, keywords.children(keyword), bound);
    case if_:
      return narrow_if(std::move(shapes), keywords, bound);
    case not_:
      return without(std::move(shapes), condition_of(keywords.child(not_)), bound);
    case disallow: {
      const Shapes types = of_types(keywords, disallow, opposite(bound));
      return without(std::move(shapes), std::array{&types}, bound);
    }
    default:
      return narrow_dependencies(std::move(shapes), keywords, keyword, bound);
  }
}

Shapes Normalizer::narrow_one_of(const Shapes& shapes, const std::vector<NodeId>& branches,
                                 Bound bound) {
  std::vector<const Shapes*> others;
  others.reserve(branches.size());
  for (const NodeId branch : branches) {
    others.push_back(&shapes_of(condition_of(branch), opposite(bound)));
  }
  const Shapes none;
  Shapes united;
  for (std::size_t index = 0; index < branches.size(); ++index) {
    const Shapes* own = std::exchange(others[index], &none);
    united.add(without(narrow(copy_of(shapes), branches[index], bound), others, bound));
    others[index] = own;
  }
  united.tidy();
  return united;
}

Shapes Normalizer::narrow_if(Shapes shapes, const Keywords& keywords, Bound bound) {
  if (!keywords.has(Keyword::then) && !keywords.has(Keyword::else_) && unevaluated_depth_ == 0)
    return shapes;
  const NodeId test = keywords.child(Keyword::if_);
  Shapes passed = narrow(copy_of(shapes), test, bound);
  drop_empty(passed);
  if (keywords.has(Keyword::then)) {
    passed = narrow(std::move(passed), keywords.child(Keyword::then), bound);
  }
  Shapes failed = without(std::move(shapes), condition_of(test), bound);
  if (keywords.has(Keyword::else_)) {
    failed = narrow(std::move(failed), keywords.child(Keyword::else_), bound);
  }
  passed.add(std::move(failed));
  passed.tidy();
  return passed;
}

Shapes Normalizer::narrow_dependencies(Shapes shapes, const Keywords& keywords, Keyword keyword,
                                       Bound bound) {
  const NodeId map = keywords.child(keyword);
  for (const json::Member& entry : keywords.object(keyword)) {
    const auto& [name, needs] = entry;
    Shapes present =
        intersect(shapes, {.objects = {{.properties = {required_property(name)}}}}, context(bound));
    if (needs.is_array() || needs.is_string() || keyword == Keyword::dependent_required) {
      present = intersect(present, {.objects = {requiring(needs)}}, context(bound));
    } else {
      present = narrow(std::move(present), document_.child(map, entry), bound);
    }
    shapes = intersect(shapes, all_but_objects({.properties = {{name, nothing}}}), context(bound));
    shapes.add(std::move(present));
    shapes.tidy();
  }
  return shapes;
}

Shapes Normalizer::without(Shapes shapes, std::span<const Shapes* const> others, Bound bound) {
  return subtract(std::move(shapes), others, context(bound), emptiness_test_);
}

Shapes Normalizer::without(Shapes shapes, ConditionId condition, Bound bound) {
  return without(std::move(shapes), std::array{&shapes_of(condition, opposite(bound))}, bound);
}

Shapes Normalizer::copy_of(const Shapes& shapes) {
  std::size_t size = 4 * shapes.alternatives() + shapes.listed_strings.size() / 2;
  for (const ObjectShape& object : shapes.objects) size += object.properties.size();
  for (const ArrayShape& array : shapes.arrays) size += array.prefix.size() / 8;
  budget_->spend(size);
  return shapes;
}

void Normalizer::drop_empty(Shapes& shapes) {
  std::erase_if(shapes.arrays, [&](const ArrayShape& array) {
    return surely_empty(array, conditions_, emptiness_test_);
  });
  std::erase_if(shapes.objects,
                [&](const ObjectShape& object) { return surely_empty(object, emptiness_test_); });
}

bool Normalizer::is_empty(ConditionId condition) {
  if (condition == anything || condition == nothing) return condition == nothing;
  if (const auto known = emptiness_.find(condition); known != emptiness_.end())
    return known->second;
  if (emptiness_depth_ == max_emptiness_depth || depth_ > max_depth / 2) return false;
  emptiness_[condition] = false;  // What a recursive schema hears about itself.
  const Nesting nesting(emptiness_depth_);
  const Shapes& shapes = shapes_of(condition, Bound::outer);
  const bool empty = !shapes.has_scalars() &&
                     std::ranges::all_of(shapes.arrays,
                                         [&](const ArrayShape& array) {
                                           return surely_empty(array, conditions_, emptiness_test_);
                                         }) &&
                     std::ranges::all_of(shapes.objects, [&](const ObjectShape& object) {
                       return surely_empty(object, emptiness_test_);
                     });
  return emptiness_[condition] = empty;
}

}  // namespace troupe::grammar
