#include "text/grammar/masks/lazy_subsets.hpp"

#include <algorithm>

#include "text/grammar/masks/vocabulary.hpp"

namespace troupe::grammar {
namespace {

using Edge = Automaton::Edge;

/// Whether the edges into open states hold every plain character.
bool covers_plain(std::span<const Edge> edges, const std::vector<std::uint8_t>& open) {
  auto edge = edges.begin();
  char32_t covered_below = 0;
  for (const CharRange range : plain_characters) {
    covered_below = std::max(covered_below, range.first);
    for (; covered_below <= range.last; ++edge) {
      if (edge == edges.end() || edge->first > covered_below) return false;
      if (open[edge->target] != 0)
        covered_below = std::max<char32_t>(covered_below, edge->last + 1);
    }
  }
  return true;
}

}  // namespace

LazySubsets::LazySubsets(AutomatonPtr automaton, Meter& meter)
    : automaton_(std::move(automaton)), meter_(&meter) {
  meter.charge(10, automaton_->bytes());
  const std::uint32_t first = 0;
  subset_of({&first, 1});
}

SubsetId LazySubsets::subset_of(std::span<const std::uint32_t> members) {
  const auto [id, is_new] = members_.intern(members);
  meter_->charge(1 + members.size() / 4, 0);
  if (is_new) {
    edges_.emplace_back();
    meter_->charge(1, members_.bytes_for(members.size()) + 2 * sizeof(Edges));
  }
  return id;
}

bool LazySubsets::accepts(SubsetId subset) const {
  return std::ranges::any_of(members(subset),
                             [&](std::uint32_t state) { return automaton_->accepts(state); });
}

bool LazySubsets::has_edges(SubsetId subset) const {
  return std::ranges::any_of(
      members(subset), [&](std::uint32_t state) { return !automaton_->edges(state).empty(); });
}

std::span<const Edge> LazySubsets::edges(SubsetId subset) {
  if (!edges_[subset].known) {
    std::vector<Edge> all;
    for (const std::uint32_t state : members(subset)) {
      all.insert(all.end(), automaton_->edges(state).begin(), automaton_->edges(state).end());
    }
    std::vector<Edge> disjoint = split(std::move(all));
    meter_->charge(disjoint.size(), disjoint.capacity() * sizeof(Edge) + 16);
    edges_[subset] = {std::move(disjoint), true};
  }
  return edges_[subset].list;
}

std::span<const Edge> LazySubsets::edges(SubsetId subset, char32_t first, char32_t last) {
  const std::span<const Edge> all = edges(subset);
  const auto begin = std::ranges::lower_bound(all, first, {}, &Edge::last);
  return {begin, std::ranges::upper_bound(begin, all.end(), last, {}, &Edge::first)};
}

std::vector<Edge> LazySubsets::split(std::vector<Edge> edges) {
  std::ranges::sort(edges, {}, &Edge::first);
  std::vector<Edge> disjoint;
  std::vector<Edge> active;
  std::vector<std::uint32_t> targets;
  auto next = edges.begin();
  for (char32_t first = 0; next != edges.end() || !active.empty();) {
    if (active.empty()) first = next->first;
    while (next != edges.end() && next->first == first) active.push_back(*next++);
    char32_t last = next != edges.end() ? next->first - 1 : last_character;
    targets.clear();
    for (const Edge& edge : active) {
      last = std::min(last, edge.last);
      targets.push_back(edge.target);
    }
    sort_unique(targets);
    const SubsetId target = subset_of(targets);
    if (!disjoint.empty() && disjoint.back().target == target &&
        disjoint.back().last + 1 == first) {
      disjoint.back().last = last;
    } else {
      disjoint.push_back({first, last, target});
    }
    first = last + 1;
    std::erase_if(active, [&](const Edge& edge) { return edge.last < first; });
  }
  return disjoint;
}

const std::vector<std::uint32_t>& LazySubsets::open_states() {
  if (open_states_known_) return open_states_;
  open_states_known_ = true;
  // Edges mostly lead to later states, so going backwards settles in a pass or two. Finding no
  // open state only costs time.
  constexpr int max_passes = 8;
  std::vector<std::uint8_t> open(automaton_->size(), 1);
  for (int pass = 0; pass < max_passes; ++pass) {
    bool changed = false;
    for (std::uint32_t state = automaton_->size(); state-- > 0;) {
      if (open[state] == 0 || covers_plain(automaton_->edges(state), open)) continue;
      open[state] = 0;
      changed = true;
    }
    meter_->charge(automaton_->size() / 2, 0);
    if (changed) continue;
    for (std::uint32_t state = 0; state < automaton_->size(); ++state) {
      if (open[state] != 0) open_states_.push_back(state);
    }
    break;
  }
  meter_->charge(0, open_states_.capacity() * sizeof(std::uint32_t));
  return open_states_;
}

bool LazySubsets::is_open(SubsetId subset) {
  const std::vector<std::uint32_t>& open = open_states();
  return std::ranges::any_of(members(subset), [&](std::uint32_t state) {
    return std::ranges::binary_search(open, state);
  });
}

}  // namespace troupe::grammar
