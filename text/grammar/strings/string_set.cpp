#include "text/grammar/strings/string_set.hpp"

#include <map>

#include "text/grammar/strings/subsets.hpp"
#include "text/utf8.hpp"

namespace troupe::grammar {

StringSet::StringSet() : automaton_(any_text()) {}

StringSet::StringSet(AutomatonPtr automaton) : automaton_(std::move(automaton)) {}

StringSet::StringSet(AutomatonPtr automaton, Counts lengths, CompileBudget& budget)
    : automaton_(std::move(automaton)), lengths_{lengths.min, std::min(lengths.max, unlimited)} {
  if (empty() || lengths_ == Counts{}) return;
  if (!lengths_.empty()) {
    auto table = std::make_shared<const LengthTable>(*automaton_, lengths_, budget);
    if (table->fits(0, lengths_)) length_table_ = std::move(table);
  }
  if (!length_table_) automaton_ = Automaton::Builder().finish();
}

bool StringSet::holds(std::string_view text) const {
  return lengths_.holds(utf8::length(text)) && automaton_->matches(text);
}

std::uint32_t StringSet::count_up_to(std::uint32_t limit, CompileBudget& budget) const {
  if (empty()) return 0;
  Subsets subsets(*automaton_, budget);
  const auto can_finish = [&](std::uint32_t subset, std::uint32_t length) {
    const Counts rest{lengths_.min - std::min(lengths_.min, length),
                      lengths_.max == unlimited ? unlimited : lengths_.max - length};
    return !length_table_ || std::ranges::any_of(subsets.members(subset), [&](std::uint32_t state) {
      return length_table_->fits(state, rest);
    });
  };
  std::uint64_t texts = 0;
  std::map<std::uint32_t, std::uint64_t> prefixes{{0, 1}};  // How many lead to each subset.
  for (std::uint32_t length = 0; !prefixes.empty() && texts < limit; ++length) {
    std::map<std::uint32_t, std::uint64_t> longer;
    std::uint64_t longer_count = 0;
    for (const auto& [subset, count] : prefixes) {
      if (length >= lengths_.min && subsets.accepts(subset)) texts += count;
      if (length == lengths_.max) continue;
      for (const Automaton::Edge& edge : subsets.edges(subset)) {
        if (!can_finish(edge.target, length + 1)) continue;
        const std::uint64_t added = count * (edge.last - edge.first + 1);
        longer[edge.target] += added;
        longer_count += added;
        // Each of these prefixes starts a text of its own.
        if (texts + longer_count >= limit) return limit;
      }
    }
    prefixes = std::move(longer);
  }
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(texts, limit));
}

StringSet intersect(const StringSet& left, const StringSet& right, CompileBudget& budget) {
  AutomatonPtr automaton = intersect(left.automaton(), right.automaton(), budget);
  const Counts lengths = intersect(left.lengths(), right.lengths());
  if (automaton == left.automaton() && lengths == left.lengths()) return left;
  if (automaton == right.automaton() && lengths == right.lengths()) return right;
  return {std::move(automaton), lengths, budget};
}

std::vector<StringSet> complement(const StringSet& strings, CompileBudget& budget) {
  if (strings.empty()) return {StringSet()};
  const Counts lengths = strings.lengths();
  std::vector<StringSet> others;
  others.emplace_back(complement(strings.automaton(), budget), lengths, budget);
  if (others.back().empty()) others.pop_back();
  if (lengths.min > 0) others.emplace_back(any_text(), Counts{0, lengths.min - 1}, budget);
  if (lengths.max < unlimited) others.emplace_back(any_text(), Counts{lengths.max + 1}, budget);
  return others;
}

}  // namespace troupe::grammar
