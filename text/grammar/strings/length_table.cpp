// Layer n is the set of states that accept a text of exactly n characters. Each layer follows from
// the one before, so layers repeat in the end. The table holds where each state enters and leaves
// them, up to a repeat or the largest minimum that will be asked about.

#include "text/grammar/strings/edges.hpp"
#include "text/grammar/strings/string_set.hpp"

namespace troupe::grammar {
namespace {

constexpr std::uint32_t no_length = ~std::uint32_t{0};

/// For each state, `base` plus its distance to one that is `marked`.
std::vector<std::uint32_t> distances_to(const std::vector<std::uint8_t>& marked, std::uint32_t base,
                                        const ListsByState<std::uint32_t>& predecessors) {
  std::vector<std::uint32_t> distances(marked.size(), no_length);
  std::vector<std::uint32_t> queue;
  for (std::uint32_t state = 0; state < marked.size(); ++state) {
    if (marked[state] == 0) continue;
    distances[state] = base;
    queue.push_back(state);
  }
  for (std::size_t index = 0; index < queue.size(); ++index) {
    for (const std::uint32_t source : predecessors[queue[index]]) {
      if (distances[source] != no_length) continue;
      distances[source] = distances[queue[index]] + 1;
      queue.push_back(source);
    }
  }
  return distances;
}

/// Steps through the layers, working only on the states that enter or leave.
class LengthLayers {
 public:
  LengthLayers(const Automaton& automaton, const ListsByState<std::uint32_t>& predecessors)
      : predecessors_(predecessors), members_(automaton.size()), targets_inside_(automaton.size()) {
    for (std::uint32_t state = 0; state < automaton.size(); ++state) {
      if (automaton.accepts(state)) flip(state);
    }
    candidates_ = flipped_;  // They are in layer 0 for a reason that does not last.
    remember_layer();
  }

  /// Returns the work done.
  std::size_t advance() {
    ++length_;
    for (const std::uint32_t state : flipped_) {
      for (const std::uint32_t source : predecessors_[state]) {
        targets_inside_[source] += members_[state] != 0 ? 1 : -1;
        candidates_.push_back(source);
      }
    }
    flipped_.clear();
    for (const std::uint32_t state : candidates_) {
      if ((targets_inside_[state] > 0) == (members_[state] != 0)) continue;
      flip(state);
      differences_ += members_[state] != remembered_[state] ? 1 : -1;
    }
    const std::size_t work = 1 + candidates_.size();
    candidates_.clear();
    if (flipped_.empty()) {
      period_ = 1;
    } else if (differences_ == 0) {
      period_ = length_ - remembered_length_;
    } else if (length_ >= 2 * remembered_length_) {
      remember_layer();  // Brent's way to find a cycle.
    }
    return work;
  }

  std::uint32_t length() const { return length_; }
  /// Zero until the layer equals the one that many lengths before.
  std::uint32_t period() const { return period_; }
  const std::vector<std::uint8_t>& members() const { return members_; }
  /// States, with the length at which each entered or left.
  const std::vector<std::pair<std::uint32_t, std::uint32_t>>& flips() const { return flips_; }

 private:
  void flip(std::uint32_t state) {
    members_[state] ^= 1;
    flipped_.push_back(state);
    flips_.emplace_back(state, length_);
  }

  void remember_layer() {
    remembered_ = members_;
    remembered_length_ = length_;
    differences_ = 0;
  }

  const ListsByState<std::uint32_t>& predecessors_;
  std::uint32_t length_ = 0;
  std::uint32_t period_ = 0;
  std::vector<std::uint8_t> members_;
  std::vector<std::int32_t> targets_inside_;
  std::vector<std::uint32_t> flipped_;
  std::vector<std::uint32_t> candidates_;
  std::vector<std::pair<std::uint32_t, std::uint32_t>> flips_;
  std::vector<std::uint8_t> remembered_;
  std::uint32_t remembered_length_ = 0;
  std::int32_t differences_ = 0;
};

}  // namespace

LengthTable::LengthTable(const Automaton& automaton, Counts limits, CompileBudget& budget) {
  budget.spend(2 * std::size_t{automaton.size()} + automaton.edge_count() / 4);
  const ListsByState<std::uint32_t> predecessors = predecessors_of(automaton);
  LengthLayers layers(automaton, predecessors);
  shortest_ = distances_to(layers.members(), 0, predecessors);

  // Past the minimum, only `stretches` gains from finding the repeat.
  const std::size_t effort = 256 + 4 * (automaton.size() + predecessors.value_count());
  for (std::size_t work = 0;
       layers.period() == 0 && (layers.length() < limits.min || work < effort);) {
    const std::size_t units = layers.advance();
    budget.spend(units);
    work += units;
  }
  horizon_ = layers.length();
  period_ = layers.period();
  from_horizon_ = distances_to(layers.members(), horizon_, predecessors);
  flips_ = ListsByState<std::uint32_t>(automaton.size(), [&](auto add) {
    for (const auto& [state, length] : layers.flips()) add(state, length);
  });
}

std::uint32_t LengthTable::shortest(std::uint32_t state) const {
  return shortest_[state];
}

bool LengthTable::stretches(std::uint32_t state) const {
  return period_ != 0 && flips_[state].size() == 1;
}

bool LengthTable::fits(std::uint32_t state, Counts lengths) const {
  if (lengths.empty()) return false;
  if (lengths.min <= shortest_[state]) return shortest_[state] <= lengths.max;
  std::uint64_t skipped = 0;
  if (lengths.min > horizon_ && period_ != 0) {
    skipped = (std::uint64_t{lengths.min} - horizon_ + period_ - 1) / period_ * period_;
  }
  const auto flips = flips_[state];
  const auto next = std::upper_bound(flips.begin(), flips.end(), lengths.min - skipped);
  if ((next - flips.begin()) % 2 == 1) return true;
  const std::uint32_t length = next == flips.end() ? from_horizon_[state] : *next;
  return length != no_length && (lengths.max >= unlimited || length + skipped <= lengths.max);
}

std::size_t LengthTable::bytes() const {
  return sizeof(*this) + 2 * shortest_.size() * sizeof(std::uint32_t) + flips_.bytes();
}

}  // namespace troupe::grammar
