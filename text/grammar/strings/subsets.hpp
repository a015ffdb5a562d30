#pragma once

#include "text/grammar/interner.hpp"
#include "text/grammar/strings/edges.hpp"

namespace troupe::grammar {

/// The deterministic form of an automaton that is not empty, found a state at a time.
/// Each state is a set of the automaton's states; state 0 is the start.
class Subsets {
 public:
  Subsets(const Automaton& automaton, CompileBudget& budget);

  /// How many states have been reached so far.
  std::uint32_t size() const { return table_.size(); }
  std::span<const std::uint32_t> members(std::uint32_t subset) const { return table_[subset]; }
  bool accepts(std::uint32_t subset) const;

  /// In order and disjoint; valid until the next call.
  std::span<const Automaton::Edge> edges(std::uint32_t subset);

  /// The units spent so far.
  std::size_t work() const { return work_; }

 private:
  std::uint32_t intern_open_targets();
  void spend(std::size_t units);

  const Automaton& automaton_;
  CompileBudget& budget_;
  std::size_t work_ = 0;
  std::vector<std::uint8_t> universal_;
  std::uint32_t first_universal_ = no_automaton_state;
  Interner<std::uint32_t> table_;
  std::vector<Automaton::Edge> gathered_;
  std::vector<Automaton::Edge> open_;  // Those that hold the character that the sweep is at.
  std::vector<Automaton::Edge> edges_;
  std::vector<std::uint32_t> targets_;
};

}  // namespace troupe::grammar
