#include "text/grammar/masks/text_lexer.hpp"

#include <algorithm>

namespace troupe::grammar {
namespace {

constexpr char32_t last_control = 0x1F;
constexpr char32_t first_high = 0xD800;
constexpr char32_t first_low = 0xDC00;
constexpr char32_t last_low = 0xDFFF;

char32_t join_surrogates(char32_t high, char32_t low) {
  return 0x10000 + ((high - first_high) << 10) + (low - first_low);
}

/// The characters whose UTF-8 starts with a byte from 0xC2 to 0xF4.
struct Lead {
  char32_t first;
  char32_t last;
  std::uint8_t continuations;
};

Lead lead_of(std::uint32_t byte) {
  if (byte < 0xE0) return {(byte & 0x1F) << 6, (byte & 0x1F) << 6 | 0x3F, 1};
  if (byte < 0xF0) {
    const char32_t block = (byte & 0x0F) << 12;
    return {std::max<char32_t>(block, 0x800), byte == 0xED ? first_high - 1 : block | 0xFFF, 2};
  }
  const char32_t block = (byte & 0x07) << 18;
  return {std::max<char32_t>(block, 0x10000), std::min<char32_t>(block | 0x3FFFF, last_character),
          3};
}

}  // namespace

TextLexer::TextLexer(AutomatonPtr automaton, bool quoted, Meter& meter)
    : Lexer(meter), subsets_(std::move(automaton), meter), quoted_(quoted) {
  meter.charge(20, sizeof(*this) + 1024);
  state_at({.phase = quoted ? Phase::before_quote : Phase::between});
}

LexState TextLexer::state_at(const Place& place) {
  const auto [id, is_new] = places_.intern(place);
  if (is_new) {
    const bool bare = !quoted_ && place.phase == Phase::between;
    add_state(bare ? subsets_.accepts(place.subset) : place.phase == Phase::closed,
              bare ? subsets_.has_edges(place.subset) : place.phase != Phase::closed);
    meter_->charge(1, places_.bytes_for(1));
  }
  return start + id;
}

LexState TextLexer::after_character(SubsetId subset, char32_t character) {
  const auto edges = subsets_.edges(subset, character, character);
  return edges.empty() ? dead : state_at({.subset = edges.front().target});
}

bool TextLexer::escapes_freely(SubsetId subset) {
  return !subsets_.edges(subset, '\\', '\\').empty() &&
         !subsets_.edges(subset, 0x80, last_character).empty();
}

/// Visits the subsets that the text may be in once its current character is whole.
template <class Visit>
void TextLexer::for_each_target(const Place& place, Visit visit) {
  const auto visit_range = [&](char32_t first, char32_t last) {
    for (const auto& edge : subsets_.edges(place.subset, first, last)) visit(edge.target);
  };
  if (place.settled != 0 || place.phase == Phase::between || place.phase == Phase::before_quote) {
    visit(place.subset);
  } else if (place.phase == Phase::backslash) {
    visit_range(0, escapes_freely(place.subset) ? last_character : last_control);
    visit_range('"', '"');
    visit_range('\\', '\\');
  } else if (place.high_surrogate != 0) {
    visit_range(join_surrogates(place.high_surrogate, place.first),
                join_surrogates(place.high_surrogate, place.last));
  } else {
    visit_range(place.first, place.last);
    if (place.phase == Phase::hex && place.first < first_low && place.last >= first_high) {
      visit_range(join_surrogates(std::max(place.first, first_high), first_low),
                  join_surrogates(std::min<char32_t>(place.last, first_low - 1), last_low));
    }
  }
}

LexState TextLexer::part_way(Place place) {
  const int digit_bits = place.phase == Phase::utf8 ? 6 : 4;
  if (place.settled == 0 && place.high_surrogate == 0 && place.phase != Phase::backslash) {
    // When the rest of the character cannot matter, forget its start: that saves thousands of
    // states.
    const auto edges = subsets_.edges(place.subset, place.first, place.last);
    if (edges.size() == 1 && edges[0].first <= place.first && edges[0].last >= place.last) {
      const char32_t rest = (char32_t{1} << digit_bits * place.digits_left) - 1;
      return state_at({place.phase, place.digits_left, 1, edges[0].target, 0, place.first & rest,
                       place.last & rest});
    }
  }
  bool leads_somewhere = false;
  for_each_target(place, [&](SubsetId) { leads_somewhere = true; });
  return leads_somewhere ? state_at(place) : dead;
}

LexState TextLexer::after_digit(Place place, std::uint32_t digit) {
  const int digit_bits = place.phase == Phase::utf8 ? 6 : 4;
  const int rest_bits = digit_bits * --place.digits_left;
  const char32_t block = ((place.first >> (rest_bits + digit_bits) << digit_bits) | digit)
                         << rest_bits;
  place.first = std::max(place.first, block);
  place.last = std::min<char32_t>(place.last, block + (char32_t{1} << rest_bits) - 1);
  if (place.first > place.last) return dead;
  if (place.settled != 0) {
    if (place.digits_left == 0) return state_at({.subset = place.subset});
    place.first -= block;
    place.last -= block;
    return state_at(place);
  }
  if (place.digits_left > 0) return part_way(place);
  if (place.high_surrogate != 0) {
    return after_character(place.subset, join_surrogates(place.high_surrogate, place.first));
  }
  if (place.phase == Phase::hex && place.first >= first_high && place.first < first_low) {
    return part_way({Phase::low_backslash, 4, 0, place.subset, place.first, first_low, last_low});
  }
  return after_character(place.subset, place.first);
}

void TextLexer::fill_between(SubsetId subset, Row& row) {
  for (const auto& edge : subsets_.edges(subset, quoted_ ? last_control + 1 : 0, 0x7F)) {
    const LexState target = state_at({.subset = edge.target});
    for (char32_t byte = edge.first; byte <= std::min<char32_t>(edge.last, 0x7F); ++byte) {
      if (!quoted_ || (byte > last_control && byte != '"' && byte != '\\')) {
        row.set(static_cast<std::uint8_t>(byte), target, true);
      }
    }
  }
  if (!subsets_.edges(subset, 0x80, last_character).empty()) {
    for (std::uint32_t byte = 0xC2; byte <= 0xF4; ++byte) {
      const Lead lead = lead_of(byte);
      row.set(static_cast<std::uint8_t>(byte),
              part_way({Phase::utf8, lead.continuations, 0, subset, 0, lead.first, lead.last}),
              true);
    }
  }
  if (!quoted_) return;
  row.set('\\', part_way({.phase = Phase::backslash, .subset = subset}), true);
  if (subsets_.accepts(subset)) row.set('"', state_at({.phase = Phase::closed}), false);
}

void TextLexer::fill_backslash(SubsetId subset, Row& row) {
  constexpr std::string_view letters = "\"\\bfnrt";
  constexpr std::string_view meanings = "\"\\\b\f\n\r\t";
  for (std::size_t index = 0; index < letters.size(); ++index) {
    row.set(letters[index], after_character(subset, meanings[index]), false);
  }
  const bool freely = escapes_freely(subset);
  if (freely) row.set('/', after_character(subset, '/'), false);
  row.set('u', part_way({Phase::hex, 4, 0, subset, 0, 0, freely ? 0xFFFF : last_control}), false);
}

void TextLexer::fill_row(LexState state, Row& row) {
  Place at = place(state);
  switch (at.phase) {
    case Phase::before_quote:
      return row.set('"', state_at({}), false);
    case Phase::between:
      return fill_between(at.subset, row);
    case Phase::backslash:
      return fill_backslash(at.subset, row);
    case Phase::utf8:
      for (std::uint8_t digit = 0; digit < 64; ++digit) {
        row.set(0x80 + digit, after_digit(at, digit), false);
      }
      return;
    case Phase::hex:
      for (std::uint8_t digit = 0; digit < 16; ++digit) {
        const LexState target = after_digit(at, digit);
        row.set("0123456789abcdef"[digit], target, false);
        row.set("0123456789ABCDEF"[digit], target, false);
      }
      return;
    case Phase::low_backslash:
      at.phase = Phase::low_u;
      return row.set('\\', state_at(at), false);
    case Phase::low_u:
      at.phase = Phase::hex;
      return row.set('u', state_at(at), false);
    case Phase::closed:
      return;
  }
}

bool TextLexer::is_open(LexState state) {
  return quoted_ && between_characters(state) && subsets_.is_open(place(state).subset);
}

TextLexer::Need TextLexer::need(LexState state, const LengthTable& table) {
  if (needs_.size() <= state) needs_.resize(state + 1);
  if (needs_[state]) return *needs_[state];
  Need best{.least = unlimited, .stretches = false};
  if (place(state).phase == Phase::closed) {
    best.least = 0;
  } else {
    for_each_target(place(state), [&](SubsetId subset) {
      for (const std::uint32_t member : subsets_.members(subset)) {
        if (table.shortest(member) < best.least) best = {table.shortest(member), false};
        if (table.shortest(member) == best.least) best.stretches |= table.stretches(member);
      }
    });
  }
  meter_->charge(2, 2 * sizeof(needs_[0]));
  needs_[state] = best;
  return best;
}

TextLexer::Need TextLexer::need_when_open(const LengthTable& table) {
  if (!need_when_open_) {
    need_when_open_ = Need();
    for (const std::uint32_t state : subsets_.open_states()) {
      need_when_open_->include({table.shortest(state), table.stretches(state)});
    }
  }
  return *need_when_open_;
}

bool TextLexer::fits(LexState state, const LengthTable& table, Counts more) {
  const Need known = need(state, table);
  if (known.least > more.max) return false;
  if (known.least >= more.min || known.stretches) return true;
  if (place(state).phase == Phase::closed) return false;
  bool found = false;
  for_each_target(place(state), [&](SubsetId subset) {
    for (const std::uint32_t member : subsets_.members(subset)) {
      found = found || table.fits(member, more);
    }
  });
  return found;
}

}  // namespace troupe::grammar
