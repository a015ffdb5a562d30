#include "text/grammar/grammar.hpp"

namespace troupe::grammar {
namespace {

/// Position 0 offers every sequence's first symbol, 1 is the end, and p + 2 offers `moves_[p]`.
class Alternatives final : public Rule {
 public:
  explicit Alternatives(const std::vector<std::vector<Symbol>>& sequences) {
    for (const std::vector<Symbol>& sequence : sequences) {
      Position next = end;
      for (std::size_t index = sequence.size(); index > 1; --index) {
        moves_.push_back({sequence[index - 1], next});
        next = moves_.size() + 1;
      }
      if (sequence.empty()) {
        may_be_empty_ = true;
      } else {
        first_moves_.push_back({sequence.front(), next});
      }
    }
  }

  bool moves(Position position, std::vector<Move>& out) const override {
    if (position == 0) out.insert(out.end(), first_moves_.begin(), first_moves_.end());
    if (position > end) out.push_back(moves_[position - 2]);
    return position == end || (position == 0 && may_be_empty_);
  }

  std::size_t bytes() const override {
    return sizeof(*this) + (first_moves_.capacity() + moves_.capacity()) * sizeof(Move);
  }

 private:
  static constexpr Position end = 1;

  std::vector<Move> first_moves_;
  std::vector<Move> moves_;
  bool may_be_empty_ = false;
};

/// The position is the count, which stops at the minimum when there is no maximum.
class Repetition final : public Rule {
 public:
  Repetition(Symbol body, Counts counts) : body_(body), counts_(counts) {}

  bool moves(Position count, std::vector<Move>& out) const override {
    const bool enough = count >= counts_.min;
    if (count < counts_.max) {
      out.push_back({body_, enough && counts_.max == unlimited ? count : count + 1, enough});
    }
    return enough;
  }

  std::size_t bytes() const override { return sizeof(*this); }

 private:
  Symbol body_;
  Counts counts_;
};

std::size_t held_bytes(const Terminal& terminal, std::unordered_set<const Automaton*>& counted) {
  if (const auto* literal = std::get_if<std::string>(&terminal)) return 2 * literal->size() + 64;
  if (const auto* numbers = std::get_if<NumberSet>(&terminal)) return numbers->bytes();
  const StringSet& strings = std::get<TextTerminal>(terminal).strings;
  const bool is_new = counted.insert(strings.automaton().get()).second;
  return (is_new ? strings.automaton()->bytes() : 0) +
         (strings.length_table() ? strings.length_table()->bytes() : 0);
}

}  // namespace

std::unique_ptr<Rule> alternatives(std::vector<std::vector<Symbol>> sequences) {
  return std::make_unique<Alternatives>(sequences);
}

std::unique_ptr<Rule> repetition(Symbol body, std::uint32_t min_count,
                                 std::optional<std::uint32_t> max_count) {
  return std::make_unique<Repetition>(
      body, Counts{min_count, std::min(max_count.value_or(unlimited), unlimited)});
}

Symbol Grammar::add(Terminal terminal) {
  const auto id = static_cast<std::uint32_t>(terminals_.size());
  if (const auto* literal = std::get_if<std::string>(&terminal)) {
    const auto [known, is_new] = literal_ids_.try_emplace(*literal, id);
    if (!is_new) return {.id = known->second};
  }
  bytes_ += sizeof(Terminal) + held_bytes(terminal, automata_);
  terminals_.push_back(std::move(terminal));
  return {.id = id};
}

Symbol Grammar::add(std::unique_ptr<Rule> rule) {
  const Symbol symbol = declare();
  define(symbol, std::move(rule));
  return symbol;
}

Symbol Grammar::declare() {
  rules_.emplace_back();
  return {.is_rule = true, .id = static_cast<std::uint32_t>(rules_.size() - 1)};
}

void Grammar::define(Symbol symbol, std::unique_ptr<Rule> rule) {
  bytes_ += sizeof(rule) + rule->bytes();
  has_distinct_rules_ |= rule->is_distinct();
  rules_[symbol.id] = std::move(rule);
}

void Grammar::set_root(Symbol symbol) {
  root_ = symbol.is_rule ? symbol : add(alternatives({{symbol}}));
}

}  // namespace troupe::grammar
