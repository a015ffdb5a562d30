#include "text/grammar/masks/cursor.hpp"

#include <set>

namespace troupe::grammar {
namespace {

constexpr std::size_t max_search_places = 100'000;

/// A number's digits are too many to try before what ends it.
std::vector<std::uint8_t> closers_first(ByteSet bytes) {
  constexpr std::string_view closers = "]},";
  std::vector<std::uint8_t> ordered;
  for (const char closer : closers) {
    if (bytes.has(closer)) ordered.push_back(closer);
  }
  bytes.remove(ByteSet(closers));
  bytes.for_each([&](std::uint8_t byte) { ordered.push_back(byte); });
  return ordered;
}

void forbid_subtree(std::span<std::uint64_t> mask, const Vocabulary::Node& node,
                    const Vocabulary& vocabulary) {
  if (node.token != Vocabulary::no_token) forbid(mask, node.token);
  for (const Vocabulary::Node& child : vocabulary.children(node)) {
    forbid_subtree(mask, child, vocabulary);
  }
}

/// Follows the trie for as long as the text might be a repeat.
void forbid_while_at_risk(std::span<std::uint64_t> mask, const Vocabulary::Node& node,
                          const Cursor& cursor, Parser& parser, const Vocabulary& vocabulary) {
  const ByteSet bytes = parser.next_bytes(cursor.state);
  for (const Vocabulary::Node& child : vocabulary.children(node)) {
    if (!bytes.has(child.byte)) continue;
    Cursor next = cursor;
    const bool allowed = next.read(parser, child.byte);
    if (allowed && !next.repeats.at_risk()) continue;
    if (allowed && next.has_future(parser)) {
      forbid_while_at_risk(mask, child, next, parser, vocabulary);
    } else {
      forbid_subtree(mask, child, vocabulary);
    }
  }
}

}  // namespace

bool Cursor::read(Parser& parser, std::uint8_t byte) {
  const auto character = static_cast<char>(byte);
  if (repeats.active() && repeats.ends_repeated_word(character)) state = parser.after_repeat(state);
  state = parser.next(state, byte);
  if (state == Parser::dead) return false;
  const bool opens = parser.opens_distinct(state);
  if ((opens || repeats.active()) && repeats.read(character, opens)) {
    state = parser.after_repeat(state);
  }
  return state != Parser::dead;
}

bool Cursor::read(Parser& parser, std::string_view bytes) {
  for (const char byte : bytes) {
    if (!read(parser, static_cast<std::uint8_t>(byte))) return false;
  }
  return true;
}

// A search for any continuation that can no longer be a repeat. The compiler has made sure that
// there are enough values for the members that must still come.
bool Cursor::has_future(Parser& parser) const {
  if (!repeats.at_risk()) return true;
  std::vector<Cursor> to_try{*this};
  std::set<std::pair<ParseState, std::string>> seen;
  while (!to_try.empty()) {
    const Cursor from = std::move(to_try.back());
    to_try.pop_back();
    std::vector<Cursor> successors;
    for (const std::uint8_t byte : closers_first(parser.next_bytes(from.state))) {
      Cursor next = from;
      if (!next.read(parser, byte)) continue;
      if (!next.repeats.at_risk()) return true;
      successors.push_back(std::move(next));
    }
    for (auto next = successors.rbegin(); next != successors.rend(); ++next) {
      if (seen.emplace(next->state, next->repeats.prospects()).second)
        to_try.push_back(std::move(*next));
    }
    if (seen.size() > max_search_places) throw Parser::TooAmbiguous();
  }
  return false;
}

void forbid_repeats(std::span<std::uint64_t> mask, const Cursor& cursor, Parser& parser,
                    const Vocabulary& vocabulary) {
  if (cursor.repeats.at_risk()) {
    forbid_while_at_risk(mask, vocabulary.all_tokens(), cursor, parser, vocabulary);
  }
  // Only a comma starts a new risk, and only outside a string and inside brackets.
  const std::string_view needed = !cursor.repeats.active()     ? "[{"
                                  : cursor.repeats.in_string() ? "\""
                                                               : ",";
  for (const TokenId token : vocabulary.tokens_with_comma()) {
    if (!allows(mask, token)) continue;
    const std::string_view bytes = vocabulary.spelling(token);
    if (bytes.find_first_of(needed) == std::string_view::npos) continue;
    Cursor next = cursor;
    if (!next.read(parser, bytes) || !next.has_future(parser)) forbid(mask, token);
  }
}

}  // namespace troupe::grammar
