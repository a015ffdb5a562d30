#include "text/grammar/masks/forcing.hpp"

#include "text/grammar/masks/mask.hpp"
#include "text/utf8.hpp"

namespace troupe::grammar {
namespace {

/// Moves the cursor over the bytes that have no alternative, and returns them.
std::string read_forced(Cursor& cursor, Parser& parser) {
  std::string forced;
  while (forced.size() < max_forced_bytes && !parser.accepts(cursor.state)) {
    const std::optional<std::uint8_t> byte = parser.next_bytes(cursor.state).only();
    if (!byte || static_cast<char>(*byte) == special_token_mark) break;
    if (!cursor.read(parser, *byte)) return {};
    forced += static_cast<char>(*byte);
  }
  return forced;
}

/// Where the first token could start that runs past the forced text.
std::size_t open_tail_start(std::string_view forced, Parser& parser, ParseState after,
                            const Vocabulary& vocabulary) {
  std::size_t start = forced.size() - std::min(forced.size(), Vocabulary::max_token_bytes);
  for (; start < forced.size(); ++start) {
    const Vocabulary::Node* node = vocabulary.find(forced.substr(start));
    if (node != nullptr && allows_longer_token(*node, parser, after, vocabulary)) break;
  }
  return start;
}

std::string_view whole_characters(std::string_view bytes) {
  std::size_t size = 0;
  while (size < bytes.size()) {
    const utf8::Unit unit = utf8::first_unit(bytes.substr(size));
    if (unit.kind != utf8::Unit::Kind::character) break;
    size += unit.size;
  }
  return bytes.substr(0, size);
}

}  // namespace

std::vector<TokenId> find_forced_tokens(Cursor cursor, Parser& parser,
                                        const Vocabulary& vocabulary) {
  const std::string forced = read_forced(cursor, parser);
  const std::size_t settled_size = open_tail_start(forced, parser, cursor.state, vocabulary);
  const std::string_view text = whole_characters(forced);
  if (settled_size == 0 || text.empty()) return {};

  const ByteRange all{0, text.size()};
  std::vector<TokenId> tokens = vocabulary.tokenizer().encode(
      text, {.add_special_tokens = false, .client_ranges = {&all, 1}, .is_continuation = true});
  // A tokenizer may normalise its input, so keep only what spells the text.
  std::string_view settled = text.substr(0, settled_size);
  std::size_t count = 0;
  for (; count < tokens.size(); ++count) {
    const std::string_view spelling = vocabulary.spelling(tokens[count]);
    if (spelling.empty() || !settled.starts_with(spelling)) break;
    settled.remove_prefix(spelling.size());
  }
  tokens.resize(count);
  return tokens;
}

}  // namespace troupe::grammar
