#include "text/grammar/strings/subsets.hpp"

namespace troupe::grammar {

Subsets::Subsets(const Automaton& automaton, CompileBudget& budget)
    : automaton_(automaton), budget_(budget), universal_(automaton.size()) {
  spend(automaton.size());
  for (std::uint32_t state = 0; state < automaton.size(); ++state) {
    universal_[state] = is_universal(automaton, state) ? 1 : 0;
    if (universal_[state] != 0) first_universal_ = std::min(first_universal_, state);
  }
  targets_ = {0};
  table_.intern(targets_);
}

bool Subsets::accepts(std::uint32_t subset) const {
  return std::ranges::any_of(members(subset),
                             [&](std::uint32_t state) { return automaton_.accepts(state); });
}

std::span<const Automaton::Edge> Subsets::edges(std::uint32_t subset) {
  gathered_.clear();
  for (const std::uint32_t state : members(subset)) {
    const auto own = automaton_.edges(state);
    spend(1 + 2 * own.size());
    gathered_.insert(gathered_.end(), own.begin(), own.end());
  }
  normalize_edges(gathered_);

  edges_.clear();
  open_.clear();
  char32_t first = 0;
  for (auto next = gathered_.begin(); next != gathered_.end() || !open_.empty();) {
    if (open_.empty()) first = next->first;
    while (next != gathered_.end() && next->first == first) open_.push_back(*next++);
    char32_t last = next == gathered_.end() ? last_character : next->first - 1;
    for (const Automaton::Edge& edge : open_) last = std::min(last, edge.last);
    edges_.push_back({first, last, intern_open_targets()});
    std::erase_if(open_, [&](const Automaton::Edge& edge) { return edge.last == last; });
    first = last + 1;
  }
  return edges_;
}

std::uint32_t Subsets::intern_open_targets() {
  spend(CompileBudget::lookup_units + open_.size());
  targets_.clear();
  for (const Automaton::Edge& edge : open_) {
    // Beside a state that takes every text, the others make no difference.
    if (universal_[edge.target] != 0) {
      targets_ = {first_universal_};
      break;
    }
    targets_.push_back(edge.target);
  }
  std::sort(targets_.begin(), targets_.end());
  return table_.intern(targets_).id;
}

void Subsets::spend(std::size_t units) {
  work_ += units;
  budget_.spend(units);
}

}  // namespace troupe::grammar
