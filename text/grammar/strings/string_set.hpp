#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <string_view>
#include <vector>

#include "text/grammar/strings/automaton.hpp"
#include "text/grammar/strings/lists_by_state.hpp"

namespace troupe::grammar {

/// A limit at or above this is no limit: no output is that long.
inline constexpr std::uint32_t unlimited = std::numeric_limits<std::int32_t>::max();

/// An inclusive range of characters, items or properties.
struct Counts {
  std::uint32_t min = 0;
  std::uint32_t max = unlimited;

  bool empty() const { return min > max; }
  bool holds(std::size_t count) const { return count >= min && count <= max; }
  bool operator==(const Counts&) const = default;
};

inline Counts intersect(Counts left, Counts right) {
  return {std::max(left.min, right.min), std::min(left.max, right.max)};
}

/// For each state of an automaton, the lengths of the texts that it accepts from there.
/// Its size and the time to build it depend on the automaton, not on the lengths asked about.
class LengthTable {
 public:
  /// `limits` holds every later question: their `min` and `max` are each at most its own.
  LengthTable(const Automaton& automaton, Counts limits, CompileBudget& budget);

  std::uint32_t shortest(std::uint32_t state) const;
  /// Whether every length from `shortest` up is possible. May be false when it is not known.
  bool stretches(std::uint32_t state) const;
  bool fits(std::uint32_t state, Counts lengths) const;

  std::size_t bytes() const;

 private:
  std::vector<std::uint32_t> shortest_;
  ListsByState<std::uint32_t> flips_;        // The lengths that start and end each possible run.
  std::uint32_t horizon_ = 0;                // The last length that `flips_` covers.
  std::uint32_t period_ = 0;                 // Of the lengths from there on; 0 if unknown.
  std::vector<std::uint32_t> from_horizon_;  // The first possible length from there on.
};

/// The texts of an automaton whose length in characters is in a range. Lengths stay counters.
class StringSet {
 public:
  /// Every text.
  StringSet();
  explicit StringSet(AutomatonPtr automaton);
  StringSet(AutomatonPtr automaton, Counts lengths, CompileBudget& budget);

  const AutomatonPtr& automaton() const { return automaton_; }
  Counts lengths() const { return lengths_; }
  /// Null exactly when the lengths are `Counts{}` or the set is empty.
  const std::shared_ptr<const LengthTable>& length_table() const { return length_table_; }

  bool empty() const { return automaton_->empty(); }
  bool holds(std::string_view text) const;

  /// How many texts it holds, or `limit` if that is fewer.
  std::uint32_t count_up_to(std::uint32_t limit, CompileBudget& budget) const;

 private:
  AutomatonPtr automaton_;  // Empty when no text of it has such a length.
  Counts lengths_;
  std::shared_ptr<const LengthTable> length_table_;
};

StringSet intersect(const StringSet& left, const StringSet& right, CompileBudget& budget);

/// Disjoint sets, none of them empty, that together hold every other text.
std::vector<StringSet> complement(const StringSet& strings, CompileBudget& budget);

}  // namespace troupe::grammar
