#pragma once

#include <vector>

#include "text/grammar/strings/string_set.hpp"

namespace troupe::grammar {

struct CharRange {
  char32_t first = 0;
  char32_t last = 0;
};

/// Sorts and merges the ranges; with `negated`, gives all other characters.
std::vector<CharRange> normalize_ranges(std::vector<CharRange> ranges, bool negated);

/// A regular expression's syntax tree.
struct Expression {
  enum class Kind {
    characters,  // One character of `ranges`.
    sequence,    // `parts`
    choice,      // `parts`
    repeat,      // `parts[0]`, `counts` times
    text_start,
    text_end,
    word_boundary,  // `negated`
    lookahead,      // `parts[0]`, `negated`
  };

  Kind kind = Kind::sequence;
  std::vector<CharRange> ranges;
  std::vector<Expression> parts;
  Counts counts;
  bool negated = false;
};

/// Any number of any characters.
const Expression& any_characters();

/// The texts that the expression matches from start to end. Throws Refusal.
AutomatonPtr build_automaton(const Expression& expression, CompileBudget& budget);

}  // namespace troupe::grammar
