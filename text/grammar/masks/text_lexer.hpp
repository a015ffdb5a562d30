#pragma once

#include <optional>
#include <vector>

#include "text/grammar/masks/lazy_subsets.hpp"
#include "text/grammar/masks/lexer.hpp"
#include "text/grammar/strings/string_set.hpp"

namespace troupe::grammar {

/// What is left of `lengths` after `used` characters, which is at most its maximum.
inline Counts remaining(Counts lengths, std::uint32_t used) {
  return {lengths.min - std::min(lengths.min, used),
          lengths.max == unlimited ? unlimited : lengths.max - used};
}

/// Spells an automaton's texts in UTF-8, bare or as a JSON string. It ignores limits on length,
/// so terminals that differ only in those share it; `fits` applies them.
///
/// Where a backslash may stand, any character may be escaped. Elsewhere only those that must be,
/// so that a known text has one spelling and can be forced.
class TextLexer final : public Lexer {
 public:
  TextLexer(AutomatonPtr automaton, bool quoted, Meter& meter);

  const Automaton& automaton() const { return subsets_.automaton(); }
  bool quoted() const { return quoted_; }
  bool between_characters(LexState state) const { return place(state).phase == Phase::between; }

  /// Inside quotes, and every plain token may follow, for ever.
  bool is_open(LexState state);

  /// How many more characters the text needs, after any that has been started.
  struct Need {
    std::uint32_t least = 0;
    bool stretches = true;  // Any greater number does too.

    void include(Need other) {
      least = std::max(least, other.least);
      stretches &= other.stretches;
    }
  };
  Need need(LexState state, const LengthTable& table);
  /// The worst over the states that plain tokens lead to from an open one.
  Need need_when_open(const LengthTable& table);

  /// Whether the text can end after `more` characters.
  bool fits(LexState state, const LengthTable& table, Counts more);

 private:
  enum class Phase : std::uint16_t {
    before_quote,
    between,
    utf8,
    backslash,
    hex,
    low_backslash,  // After the escape of a high surrogate.
    low_u,
    closed,
  };

  /// Part of the way through a character, `first` to `last` are the code points (UTF-16 units
  /// in an escape) that it may still become.
  struct Place {
    Phase phase = Phase::between;
    std::uint8_t digits_left = 0;
    std::uint8_t settled = 0;  // All of them lead to `subset`; otherwise they start from it.
    SubsetId subset = 0;
    char32_t high_surrogate = 0;
    char32_t first = 0;
    char32_t last = 0;

    bool operator==(const Place&) const = default;
  };

  const Place& place(LexState state) const { return places_[state - start].front(); }
  LexState state_at(const Place& place);
  LexState after_character(SubsetId subset, char32_t character);
  LexState part_way(Place place);
  LexState after_digit(Place place, std::uint32_t digit);
  template <class Visit>
  void for_each_target(const Place& place, Visit visit);
  bool escapes_freely(SubsetId subset);

  void fill_row(LexState state, Row& row) override;
  void fill_between(SubsetId subset, Row& row);
  void fill_backslash(SubsetId subset, Row& row);

  LazySubsets subsets_;
  bool quoted_;
  Interner<Place> places_;
  std::vector<std::optional<Need>> needs_;
  std::optional<Need> need_when_open_;
};

}  // namespace troupe::grammar
