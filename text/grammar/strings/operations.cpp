// The intersection and complement of automata.

#include <array>

#include "text/grammar/strings/simplify.hpp"
#include "text/grammar/strings/subsets.hpp"

namespace troupe::grammar {

AutomatonPtr intersect(const AutomatonPtr& left, const AutomatonPtr& right, CompileBudget& budget) {
  if (left->empty() || right == any_text() || left == right || *left == *right) return left;
  if (right->empty() || left == any_text()) return right;
  Interner<std::uint32_t> pairs;
  pairs.intern(std::array{0U, 0U});
  Automaton::Builder builder;
  for (std::uint32_t pair = 0; pair < pairs.size(); ++pair) {
    const auto left_edges = left->edges(pairs[pair][0]);
    const auto right_edges = right->edges(pairs[pair][1]);
    builder.add_state(left->accepts(pairs[pair][0]) && right->accepts(pairs[pair][1]));
    budget.spend(1 + (left_edges.size() + right_edges.size()) / 4);
    for_each_overlap(left_edges, right_edges,
                     [&](char32_t first, char32_t last, const auto& one, const auto& other) {
                       budget.spend(CompileBudget::lookup_units + 1);
                       const auto target = pairs.intern(std::array{one.target, other.target}).id;
                       builder.add_edge(pair, {first, last, target});
                     });
  }
  return merge_states(builder.finish(), budget);
}

AutomatonPtr complement(const AutomatonPtr& automaton, CompileBudget& budget) {
  if (automaton->empty()) return any_text();
  // State 1 takes every text, so the subsets after the start move up by one.
  constexpr std::uint32_t outside = 1;
  const auto state_of = [](std::uint32_t subset) { return subset == 0 ? 0 : subset + 1; };
  Subsets subsets(*automaton, budget);
  Automaton::Builder builder;
  for (std::uint32_t subset = 0; subset < subsets.size(); ++subset) {
    const std::uint32_t state = builder.add_state(!subsets.accepts(subset));
    if (subset == 0) builder.add_edge(builder.add_state(true), {0, last_character, outside});
    char32_t gap_start = 0;
    for (const Automaton::Edge& edge : subsets.edges(subset)) {
      if (edge.first > 0) builder.add_edge(state, {gap_start, edge.first - 1, outside});
      builder.add_edge(state, {edge.first, edge.last, state_of(edge.target)});
      gap_start = edge.last + 1;
    }
    builder.add_edge(state, {gap_start, last_character, outside});
  }
  return merge_states(builder.finish(), budget);
}

}  // namespace troupe::grammar
