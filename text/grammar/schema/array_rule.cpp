#include "text/grammar/schema/array_rule.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace troupe::grammar {
namespace {

/// A counter without a maximum stops at its minimum.
std::uint32_t values_of(Counts counter) {
  return (counter.max == unlimited ? counter.min : counter.max) + 1;
}

class ArrayRule final : public Rule {
 public:
  ArrayRule(ArrayLayout layout, bool distinct, const Punctuation& punctuation)
      : layout_(std::move(layout)), distinct_(distinct), punctuation_(punctuation) {}

  bool moves(Position position, std::vector<Move>& out) const override {
    const auto phase = static_cast<Phase>(position & 7);
    const auto tally = static_cast<std::uint32_t>(position) >> 3;
    const auto length = static_cast<std::uint32_t>(position >> 32);
    if (phase == closed) return true;
    if (phase == before_bracket) {
      out.push_back({punctuation_.array.open, after_bracket});
      return false;
    }
    if (phase != later_item && layout_.may_close(length, tally)) {
      const Punctuation::Brackets& brackets = punctuation_.array;
      out.push_back({phase == first_item ? brackets.close_empty : brackets.close, closed});
    }
    for (const ArrayLayout::Variant& variant : layout_.variants(length)) {
      const std::optional<std::uint32_t> raised = layout_.raise(tally, variant.raises);
      if (!raised || !layout_.can_finish(length + 1, *raised)) continue;
      if (phase == after_item) {
        out.push_back({punctuation_.comma, at(later_item, tally, length)});
        break;
      }
      out.push_back({variant.item, at(after_item, *raised, layout_.one_more(length))});
    }
    return false;
  }

  bool is_distinct() const override { return distinct_; }
  std::size_t bytes() const override { return sizeof(*this) + layout_.bytes(); }

 private:
  enum Phase { before_bracket, first_item = after_bracket, later_item, after_item, closed };

  static Position at(Phase phase, std::uint32_t tally, std::uint32_t length) {
    return Position{length} << 32 | tally << 3 | phase;
  }

  ArrayLayout layout_;
  bool distinct_;
  Punctuation punctuation_;
};

}  // namespace

ArrayLayout::ArrayLayout(std::vector<std::vector<Variant>> slots, Counts counts,
                         std::vector<Counts> counters, CompileBudget& budget)
    : slots_(std::move(slots)),
      counts_(counts),
      counters_(std::move(counters)),
      tallies_(count_tallies(counters_)),
      steady_length_(std::max(counts.min, static_cast<std::uint32_t>(slots_.size() - 1))) {
  for (std::uint32_t index = 0; index < slots_.size(); ++index) {
    if (slots_[index].empty()) counts_.max = std::min(counts_.max, index);
  }
  if (!counters_.empty() && !counts_.empty()) fill_items_needed(budget);
}

std::uint32_t ArrayLayout::count_tallies(const std::vector<Counts>& counters) {
  std::uint32_t tallies = 1;
  for (const Counts counter : counters) {
    if (values_of(counter) > max_tallies / tallies) {
      throw Refusal(fmt::format("'minContains' and 'maxContains' may tell at most {} counts apart",
                                max_tallies));
    }
    tallies *= values_of(counter);
  }
  return tallies;
}

// Counters only rise, so later entries never depend on earlier ones.
void ArrayLayout::fill_items_needed(CompileBudget& budget) {
  const std::size_t size = (std::size_t{steady_length_} + 1) * tallies_;
  budget.spend(size << counters_.size());
  items_needed_.assign(size, unlimited);
  for (std::size_t entry = size; entry-- > 0;) {
    const auto length = static_cast<std::uint32_t>(entry / tallies_);
    const auto tally = static_cast<std::uint32_t>(entry % tallies_);
    if (may_close(length, tally)) items_needed_[entry] = 0;
    const std::size_t next_row = std::size_t{std::min(length + 1, steady_length_)} * tallies_;
    for (const Variant& variant : variants(length)) {
      if (const std::optional<std::uint32_t> raised = raise(tally, variant.raises)) {
        items_needed_[entry] =
            std::min(items_needed_[entry], items_needed_[next_row + *raised] + 1);
      }
    }
  }
}

bool ArrayLayout::can_finish(std::uint32_t length, std::uint32_t tally) const {
  if (counts_.empty() || length > counts_.max) return false;
  if (counters_.empty()) return true;
  const std::uint32_t needed =
      items_needed_[std::size_t{std::min(length, steady_length_)} * tallies_ + tally];
  return needed != unlimited && length + needed <= counts_.max;
}

bool ArrayLayout::may_close(std::uint32_t length, std::uint32_t tally) const {
  for (const Counts counter : counters_) {
    if (tally % values_of(counter) < counter.min) return false;
    tally /= values_of(counter);
  }
  return length >= counts_.min;
}

std::optional<std::uint32_t> ArrayLayout::raise(std::uint32_t tally, std::uint32_t counters) const {
  std::uint32_t step = 1;
  for (const Counts counter : counters_) {
    if (counters % 2 == 1) {
      const bool at_top = tally / step % values_of(counter) + 1 == values_of(counter);
      if (at_top && counter.max != unlimited) return std::nullopt;
      if (!at_top) tally += step;
    }
    counters /= 2;
    step *= values_of(counter);
  }
  return tally;
}

std::uint32_t ArrayLayout::one_more(std::uint32_t length) const {
  return counts_.max == unlimited ? std::min(length + 1, steady_length_) : length + 1;
}

std::size_t ArrayLayout::bytes() const {
  std::size_t total = items_needed_.capacity() * sizeof(std::uint32_t);
  for (const std::vector<Variant>& slot : slots_) total += 48 + slot.capacity() * sizeof(Variant);
  return total;
}

std::unique_ptr<Rule> array_rule(ArrayLayout layout, bool distinct,
                                 const Punctuation& punctuation) {
  return std::make_unique<ArrayRule>(std::move(layout), distinct, punctuation);
}

}  // namespace troupe::grammar
