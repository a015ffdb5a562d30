#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>

#include "text/grammar/numbers/number_set.hpp"
#include "text/grammar/strings/string_set.hpp"

namespace troupe::grammar {

/// In a literal, this byte and a special token's text stand for that token. UTF-8 never holds it.
inline constexpr char special_token_mark = '\xFF';

struct TextTerminal {
  StringSet strings;    // Not empty. Only a quoted one may have limits on its length.
  bool quoted = false;  // Written as a JSON string, with its quotes and escapes.
};

/// A literal, text, or a JSON number.
using Terminal = std::variant<std::string, TextTerminal, NumberSet>;

struct Symbol {
  bool is_rule = false;
  std::uint32_t id = 0;

  bool operator==(const Symbol&) const = default;
};

/// A place in a rule, which starts at 0. Counts are part of it, so nothing is unrolled.
using Position = std::uint64_t;

struct Move {
  Symbol symbol;
  Position next = 0;
  bool needs_input = false;  // An empty match of the symbol does not count.
};

/// A state machine over symbols. Every move that it offers must lead to an end.
class Rule {
 public:
  virtual ~Rule() = default;

  /// Appends the moves from `position`, and returns whether the rule may end there.
  virtual bool moves(Position position, std::vector<Move>& out) const = 0;

  /// Whether this is a JSON array or object whose items or keys must all differ. Its first move
  /// is then the opening bracket, which leads to `after_bracket`.
  virtual bool is_distinct() const { return false; }
  static constexpr Position after_bracket = 1;

  virtual std::size_t bytes() const = 0;
};

/// Any one of the sequences. An empty sequence matches nothing at all, which is a match.
std::unique_ptr<Rule> alternatives(std::vector<std::vector<Symbol>> sequences);

/// Give a `min_count` of 0 for a body that may be empty.
std::unique_ptr<Rule> repetition(Symbol body, std::uint32_t min_count,
                                 std::optional<std::uint32_t> max_count);

/// A context-free grammar; it may be ambiguous or left-recursive. Immutable once compiled.
class Grammar {
 public:
  Symbol add(Terminal terminal);
  Symbol add(std::unique_ptr<Rule> rule);

  /// For recursion: a symbol now, and its rule later.
  Symbol declare();
  void define(Symbol symbol, std::unique_ptr<Rule> rule);

  void set_root(Symbol symbol);

  /// Always a rule.
  Symbol root() const { return root_; }
  const Terminal& terminal(std::uint32_t id) const { return terminals_[id]; }
  const Rule& rule(std::uint32_t id) const { return *rules_[id]; }
  std::size_t terminal_count() const { return terminals_.size(); }
  std::size_t rule_count() const { return rules_.size(); }
  bool has_distinct_rules() const { return has_distinct_rules_; }
  std::size_t bytes() const { return bytes_; }

 private:
  std::vector<Terminal> terminals_;
  std::unordered_map<std::string, std::uint32_t> literal_ids_;
  std::unordered_set<const Automaton*> automata_;
  std::vector<std::unique_ptr<Rule>> rules_;
  Symbol root_;
  bool has_distinct_rules_ = false;
  std::size_t bytes_ = sizeof(Grammar);
};

}  // namespace troupe::grammar
