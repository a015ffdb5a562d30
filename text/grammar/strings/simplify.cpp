#include "text/grammar/strings/simplify.hpp"

#include "text/grammar/strings/subsets.hpp"

namespace troupe::grammar {
namespace {

/// How much work an optional step may take.
std::size_t effort_for(const Automaton& automaton) {
  return 60'000 + 12 * (automaton.size() + automaton.edge_count());
}

/// Splits blocks of states until those of a block have the same edges to blocks. Only a state
/// with a target that changed block is looked at again, so a long chain takes linear time.
class BlockRefiner {
 public:
  BlockRefiner(const Automaton& automaton, CompileBudget& budget)
      : automaton_(automaton),
        budget_(budget),
        predecessors_(predecessors_of(automaton)),
        block_of_(automaton.size(), 0),
        blocks_{{.size = automaton.size()}},
        stale_(automaton.size()),
        is_stale_(automaton.size(), 0) {
    std::iota(stale_.begin(), stale_.end(), 0);
  }

  /// Returns false if it gave up.
  bool refine() {
    while (!stale_.empty()) {
      if (work_ > effort_for(automaton_)) return false;
      group_stale_states();
      give_groups_blocks();
      move_stale_states();
    }
    return true;
  }

  std::size_t block_count() const { return blocks_.size(); }

  AutomatonPtr quotient() const {
    // The start must be state 0, so its block trades numbers with block 0.
    const auto number = [&](std::uint32_t state) {
      const std::uint32_t block = block_of_[state];
      return block == block_of_[0] ? 0 : block == 0 ? block_of_[0] : block;
    };
    std::vector<std::uint32_t> examples(blocks_.size());
    for (std::uint32_t state = 0; state < automaton_.size(); ++state) {
      examples[number(state)] = state;
    }
    Automaton::Builder builder;
    for (const std::uint32_t example : examples) {
      const std::uint32_t state = builder.add_state(automaton_.accepts(example));
      for (const Automaton::Edge& edge : automaton_.edges(example)) {
        builder.add_edge(state, {edge.first, edge.last, number(edge.target)});
      }
    }
    return builder.finish();
  }

 private:
  struct Block {
    std::uint32_t size = 0;
    std::uint32_t largest_group = no_automaton_state;
  };

  /// The stale states of one block that have the same edges.
  struct Group {
    std::uint32_t block = 0;
    std::uint32_t size = 0;
  };

  void group_stale_states() {
    signatures_.clear();
    groups_.clear();
    group_of_.clear();
    for (const std::uint32_t state : stale_) {
      edges_.clear();
      for (const Automaton::Edge& edge : automaton_.edges(state)) {
        edges_.push_back({edge.first, edge.last, block_of_[edge.target]});
      }
      const std::size_t units = CompileBudget::lookup_units + 1 + edges_.size();
      budget_.spend(units);
      work_ += units;
      normalize_edges(edges_);
      words_ = {block_of_[state], automaton_.accepts(state) ? 1U : 0U};
      for (const Automaton::Edge& edge : edges_) {
        words_.insert(words_.end(), {edge.first, edge.last, edge.target});
      }
      const std::uint32_t group = signatures_.intern(words_).id;
      if (group == groups_.size()) groups_.push_back({.block = block_of_[state]});
      ++groups_[group].size;
      --blocks_[block_of_[state]].size;
      group_of_.push_back(group);
      is_stale_[state] = 0;
    }
  }

  /// A block stays with its states that were not stale, or else with its largest group.
  void give_groups_blocks() {
    for (std::uint32_t group = 0; group < groups_.size(); ++group) {
      Block& block = blocks_[groups_[group].block];
      if (block.size == 0 && (block.largest_group == no_automaton_state ||
                              groups_[block.largest_group].size < groups_[group].size)) {
        block.largest_group = group;
      }
    }
    for (std::uint32_t group = 0; group < groups_.size(); ++group) {
      if (blocks_[groups_[group].block].largest_group != group) {
        groups_[group].block = static_cast<std::uint32_t>(blocks_.size());
        blocks_.emplace_back();
      }
      blocks_[groups_[group].block] = {.size = groups_[group].size};
    }
  }

  void move_stale_states() {
    next_stale_.clear();
    for (std::size_t index = 0; index < stale_.size(); ++index) {
      const std::uint32_t state = stale_[index];
      const std::uint32_t block = groups_[group_of_[index]].block;
      if (block == block_of_[state]) continue;
      block_of_[state] = block;
      for (const std::uint32_t source : predecessors_[state]) {
        if (is_stale_[source] == 0) next_stale_.push_back(source);
        is_stale_[source] = 1;
      }
    }
    stale_.swap(next_stale_);
  }

  const Automaton& automaton_;
  CompileBudget& budget_;
  std::size_t work_ = 0;
  ListsByState<std::uint32_t> predecessors_;
  std::vector<std::uint32_t> block_of_;
  std::vector<Block> blocks_;
  std::vector<std::uint32_t> stale_;
  std::vector<std::uint32_t> next_stale_;
  std::vector<std::uint8_t> is_stale_;
  Interner<std::uint32_t> signatures_;
  std::vector<Group> groups_;
  std::vector<std::uint32_t> group_of_;  // Beside `stale_`.
  std::vector<Automaton::Edge> edges_;
  std::vector<std::uint32_t> words_;
};

bool is_deterministic(const Automaton& automaton) {
  for (std::uint32_t state = 0; state < automaton.size(); ++state) {
    const auto edges = automaton.edges(state);
    for (std::size_t index = 1; index < edges.size(); ++index) {
      if (edges[index - 1].last >= edges[index].first) return false;
    }
  }
  return true;
}

AutomatonPtr determinize_if_cheap(const AutomatonPtr& automaton, CompileBudget& budget) {
  Subsets subsets(*automaton, budget);
  Automaton::Builder builder;
  for (std::uint32_t subset = 0; subset < subsets.size(); ++subset) {
    if (subsets.work() > effort_for(*automaton)) return automaton;
    builder.add_state(subsets.accepts(subset));
    for (const Automaton::Edge& edge : subsets.edges(subset)) builder.add_edge(subset, edge);
  }
  return builder.finish();
}

}  // namespace

AutomatonPtr merge_states(const AutomatonPtr& automaton, CompileBudget& budget) {
  if (automaton->empty()) return automaton;
  BlockRefiner refiner(*automaton, budget);
  const bool merges = refiner.refine() && refiner.block_count() < automaton->size();
  const AutomatonPtr merged = merges ? refiner.quotient() : automaton;
  return is_universal(*merged, 0) ? any_text() : merged;
}

AutomatonPtr simplify(const AutomatonPtr& automaton, CompileBudget& budget) {
  if (is_deterministic(*automaton)) return merge_states(automaton, budget);
  return merge_states(determinize_if_cheap(automaton, budget), budget);
}

}  // namespace troupe::grammar
