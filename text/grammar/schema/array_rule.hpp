#pragma once

#include "text/grammar/schema/punctuation.hpp"

namespace troupe::grammar {

/// What a JSON array holds. Each `contains` has a counter, and an item's variant is the set of
/// counters that it raises.
class ArrayLayout {
 public:
  static constexpr std::size_t max_counters = 4;
  static constexpr std::size_t max_tallies = 4096;  // Combinations of the counters' values.

  struct Variant {
    std::uint32_t raises = 0;  // A bit for each counter.
    Symbol item;
  };

  /// `slots` has the variants of each item in turn; the last slot serves all later items.
  ArrayLayout(std::vector<std::vector<Variant>> slots, Counts counts, std::vector<Counts> counters,
              CompileBudget& budget);

  /// Throws Refusal past `max_tallies`.
  static std::uint32_t count_tallies(const std::vector<Counts>& counters);

  /// Whether an array can go on to its end from `length` items with these counters.
  bool can_finish(std::uint32_t length, std::uint32_t tally) const;
  bool may_close(std::uint32_t length, std::uint32_t tally) const;

  const std::vector<Variant>& variants(std::uint32_t index) const {
    return slots_[std::min<std::size_t>(index, slots_.size() - 1)];
  }
  std::optional<std::uint32_t> raise(std::uint32_t tally, std::uint32_t counters) const;
  /// Stops counting where the length no longer matters.
  std::uint32_t one_more(std::uint32_t length) const;

  std::size_t bytes() const;

 private:
  void fill_items_needed(CompileBudget& budget);

  std::vector<std::vector<Variant>> slots_;
  Counts counts_;
  std::vector<Counts> counters_;
  std::uint32_t tallies_;
  std::uint32_t steady_length_;              // From here on, only the maximum tells lengths apart.
  std::vector<std::uint32_t> items_needed_;  // By length and tally; empty without counters.
};

/// `layout.can_finish(0, 0)` must hold.
std::unique_ptr<Rule> array_rule(ArrayLayout layout, bool distinct, const Punctuation& punctuation);

}  // namespace troupe::grammar
