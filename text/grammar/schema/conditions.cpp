#include "text/grammar/schema/conditions.hpp"

namespace troupe::grammar {

Conditions::Conditions(CompileBudget& budget) : budget_(&budget) {
  terms_.intern(std::span<const Term>());
  of({Term::Kind::negation, anything});
}

ConditionId Conditions::both(ConditionId left, ConditionId right) {
  if (left == right || left == nothing || right == anything) return left;
  if (right == nothing || left == anything) return right;
  std::vector<Term> all = terms(left);
  const auto holds = [&](const Term& term) { return std::ranges::find(all, term) != all.end(); };
  for (const Term& term : terms_[right]) {
    if (!holds(term)) all.push_back(term);
  }
  budget_->spend(4 + all.size() * all.size() / 8);
  for (const Term& term : all) {
    if (term.kind == Term::Kind::negation && std::ranges::all_of(terms_[term.id], holds)) {
      return nothing;
    }
  }
  return terms_.intern(all).id;
}

ConditionId Conditions::negate(ConditionId condition) {
  const std::span<const Term> all = terms_[condition];
  if (all.size() == 1 && all.front().kind == Term::Kind::negation) return all.front().id;
  return of({Term::Kind::negation, condition});
}

}  // namespace troupe::grammar
