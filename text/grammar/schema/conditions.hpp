#pragma once

#include <span>

#include "text/grammar/interner.hpp"
#include "text/grammar/schema/document.hpp"

namespace troupe::grammar {

/// What a value must satisfy: all of some terms. It is only a name until its shapes are asked for,
/// which is what lets schemas be recursive.
using ConditionId = std::uint32_t;

inline constexpr ConditionId anything = 0;
inline constexpr ConditionId nothing = 1;

struct Term {
  enum class Kind : std::uint32_t {
    schema,    // It is valid under the node `id`.
    constant,  // It equals the node `id`.
    negation,  // It fails the condition `id`.
  };

  Kind kind = Kind::schema;
  std::uint32_t id = 0;

  bool operator==(const Term&) const = default;
};

class Conditions {
 public:
  explicit Conditions(CompileBudget& budget);

  ConditionId of(Term term) { return terms_.intern(term).id; }
  /// Terms keep their order, since it decides the order of keys.
  ConditionId both(ConditionId left, ConditionId right);
  ConditionId negate(ConditionId condition);

  std::vector<Term> terms(ConditionId condition) const {
    return {terms_[condition].begin(), terms_[condition].end()};
  }

 private:
  CompileBudget* budget_;
  Interner<Term> terms_;
};

}  // namespace troupe::grammar
