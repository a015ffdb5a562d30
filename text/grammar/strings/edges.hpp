#pragma once

#include <algorithm>

#include "text/grammar/strings/automaton.hpp"
#include "text/grammar/strings/lists_by_state.hpp"

// What the algorithms on automata share.

namespace troupe::grammar {

inline constexpr std::uint32_t no_automaton_state = ~std::uint32_t{0};

/// Removes the first character of `text`, which is not empty. Bad bytes give U+FFFD.
char32_t take_character(std::string_view& text);

/// Joins the edges that touch and have one target, and orders them by `first`.
void normalize_edges(std::vector<Automaton::Edge>& edges);

/// Whether the state accepts and every character leads back to it.
bool is_universal(const Automaton& automaton, std::uint32_t state);

/// Calls `visit(first, last, left edge, right edge)` for each pair that shares characters.
/// Both lists are ordered by `first`.
template <typename Visit>
void for_each_overlap(std::span<const Automaton::Edge> left, std::span<const Automaton::Edge> right,
                      Visit visit) {
  while (!left.empty() && !right.empty()) {
    const bool left_leads = left[0].first <= right[0].first;
    auto& leading = left_leads ? left : right;
    const Automaton::Edge& edge = leading[0];
    for (const Automaton::Edge& other : left_leads ? right : left) {
      if (other.first > edge.last) break;
      visit(other.first, std::min(edge.last, other.last), left_leads ? edge : other,
            left_leads ? other : edge);
    }
    leading = leading.subspan(1);
  }
}

/// For each state, those that have an edge to it, once each.
ListsByState<std::uint32_t> predecessors_of(const Automaton& automaton);

}  // namespace troupe::grammar
