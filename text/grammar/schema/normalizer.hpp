#pragma once

#include <unordered_map>

#include "text/grammar/constraint.hpp"
#include "text/grammar/schema/keywords.hpp"
#include "text/grammar/schema/subtract.hpp"

namespace troupe::grammar {

/// Works out the shapes of a schema's conditions, on demand. Every call may throw Refusal.
class Normalizer {
 public:
  /// How deep `$ref`, `allOf` and their kind may nest without passing into a member.
  static constexpr int max_depth = 200;

  /// The schema must outlive this object and its shapes.
  Normalizer(const json::Value& schema, const JsonOptions& options, CompileBudget& budget);

  ConditionId condition_of(NodeId schema);
  /// The reference lasts as long as this object.
  const Shapes& shapes_of(ConditionId condition, Bound bound);

  Document& document() { return document_; }
  Conditions& conditions() { return conditions_; }

 private:
  ShapeContext context(Bound bound) { return {conditions_, *budget_, bound}; }

  // normalizer.cpp: the keywords that combine schemas.
  Shapes narrow(Shapes shapes, NodeId schema, Bound bound);
  Shapes narrow_by_keywords(Shapes shapes, const Keywords& keywords, Bound bound);
  Shapes narrow_by(Shapes shapes, const Keywords& keywords, Keyword keyword, Bound bound);
  Shapes narrow_one_of(const Shapes& shapes, const std::vector<NodeId>& branches, Bound bound);
  Shapes narrow_if(Shapes shapes, const Keywords& keywords, Bound bound);
  Shapes narrow_dependencies(Shapes shapes, const Keywords& keywords, Keyword keyword, Bound bound);
  Shapes without(Shapes shapes, std::span<const Shapes* const> others, Bound bound);
  Shapes without(Shapes shapes, ConditionId condition, Bound bound);
  Shapes copy_of(const Shapes& shapes);
  void drop_empty(Shapes& shapes);
  bool is_empty(ConditionId condition);

  // assertions.cpp: the keywords that test a value.
  Shapes asserted(const Keywords& keywords, Bound bound);
  Shapes of_types(const Keywords& keywords, Keyword keyword, Bound bound);
  Shapes of_constants(const std::vector<NodeId>& values);
  std::optional<Shapes> of_constant_branches(const std::vector<NodeId>& branches, bool exactly_one);
  std::vector<NumberShape> asserted_numbers(const Keywords& keywords, Bound bound);
  StringSet asserted_strings(const Keywords& keywords, Bound bound);
  ArrayShape asserted_array(const Keywords& keywords);
  /// Regex dialects disagree on a few texts, which only the outer bound holds.
  const StringSet& pattern(const std::string& regex, Bound bound);

  // members.cpp: the keywords about an object's members, and `unevaluated*`.
  ObjectShape asserted_object(const Keywords& keywords, Bound bound);
  ObjectShape::Property required_property(std::string_view name);
  ObjectShape requiring(const json::Value& names);
  ObjectShape declared_object(const Keywords& keywords, std::uint32_t own_rank, Bound bound);
  std::vector<StringSet> keys_outside(const std::vector<ObjectShape::Others>& rules);
  void close_unevaluated(Shapes& shapes, const Keywords& keywords);

  CompileBudget* budget_;
  JsonOptions options_;
  Document document_;
  Conditions conditions_;
  std::array<std::unordered_map<ConditionId, Shapes>, 2> shapes_;  // For each bound.
  std::unordered_map<ConditionId, bool> emptiness_;
  std::array<std::unordered_map<std::string_view, StringSet>, 2> patterns_;
  const EmptinessTest emptiness_test_ = [this](ConditionId id) { return is_empty(id); };
  std::uint32_t next_rank_ = 0;
  int depth_ = 0;
  int emptiness_depth_ = 0;
  int unevaluated_depth_ = 0;  // Of schemas that ask what has been evaluated.
};

}  // namespace troupe::grammar
