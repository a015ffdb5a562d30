#pragma once

#include <span>
#include <vector>

#include "text/grammar/interner.hpp"
#include "text/grammar/masks/meter.hpp"
#include "text/grammar/strings/automaton.hpp"

namespace troupe::grammar {

using SubsetId = std::uint32_t;

/// An automaton made deterministic over characters, a state at a time. Subset 0 is the start.
class LazySubsets {
 public:
  LazySubsets(AutomatonPtr automaton, Meter& meter);

  const Automaton& automaton() const { return *automaton_; }
  std::span<const std::uint32_t> members(SubsetId subset) const { return members_[subset]; }
  bool accepts(SubsetId subset) const;
  bool has_edges(SubsetId subset) const;

  /// Disjoint and in order, with subsets as targets. Valid as long as this object.
  std::span<const Automaton::Edge> edges(SubsetId subset);
  /// Those that hold a character from `first` to `last`.
  std::span<const Automaton::Edge> edges(SubsetId subset, char32_t first, char32_t last);

  /// The automaton's states from which plain characters, however many, lead only to such states.
  const std::vector<std::uint32_t>& open_states();
  bool is_open(SubsetId subset);

 private:
  struct Edges {
    std::vector<Automaton::Edge> list;
    bool known = false;
  };

  std::vector<Automaton::Edge> split(std::vector<Automaton::Edge> edges);
  SubsetId subset_of(std::span<const std::uint32_t> members);

  AutomatonPtr automaton_;
  Meter* meter_;
  Interner<std::uint32_t> members_;
  std::vector<Edges> edges_;
  std::vector<std::uint32_t> open_states_;
  bool open_states_known_ = false;
};

}  // namespace troupe::grammar
