#include "text/tokenizer/added_tokens.hpp"

#include <algorithm>

#include "text/tokenizer/fields.hpp"
#include "text/tokenizer/unicode.hpp"

namespace troupe::tokenizer {
namespace {

bool stands_alone(std::string_view text, ByteRange match) {
  return (match.begin == 0 ||
          !is_word_character(last_character(text.substr(0, match.begin)).code)) &&
         (match.end == text.size() ||
          !is_word_character(first_character(text.substr(match.end)).code));
}

/// Grows a match over the white space that its token swallows, but not back past `floor`.
ByteRange with_swallowed_space(std::string_view text, ByteRange match, const AddedToken& token,
                               std::size_t floor) {
  match.begin = std::max(match.begin, floor);
  while (token.lstrip && match.begin > floor) {
    const Character character = last_character(text.substr(0, match.begin));
    if (!is_space(character.code)) break;
    match.begin -= character.size;
  }
  if (token.rstrip) match.end = std::max(match.end, floor);
  while (token.rstrip && match.end < text.size()) {
    const Character character = first_character(text.substr(match.end));
    if (!is_space(character.code)) break;
    match.end += character.size;
  }
  return match;
}

}  // namespace

AddedToken read_added_token(const json::Value& config, TokenId id) {
  AddedToken token{.id = id};
  token.content = string_field(config, "content");
  token.special = bool_field(config, "special");
  token.normalized = bool_field(config, "normalized", !token.special);
  token.single_word = bool_field(config, "single_word");
  token.lstrip = bool_field(config, "lstrip");
  token.rstrip = bool_field(config, "rstrip");
  return token;
}

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.content.empty(); });
  std::ranges::stable_sort(tokens_, {}, &AddedToken::content);
  for (const AddedToken& token : tokens_) {
    first_bytes_.set(static_cast<unsigned char>(token.content[0]));
  }
}

std::vector<AddedTokenFinder::Piece> AddedTokenFinder::split(
    std::string_view text, std::span<const ByteRange> client_ranges) const {
  std::vector<Piece> pieces;
  std::size_t done = 0;
  auto client = client_ranges.begin();  // The first range with a byte at or behind `at`.
  for (std::size_t at = tokens_.empty() ? text.size() : 0; at < text.size();) {
    const AddedToken* token = nullptr;
    if (first_bytes_[static_cast<unsigned char>(text[at])]) {
      while (client != client_ranges.end() && client->end <= std::max(at, client->begin)) ++client;
      const std::size_t client_begin = client == client_ranges.end() ? text.size() : client->begin;
      token = longest(text.substr(at), std::max(client_begin, at) - at);
    }
    if (token == nullptr) {
      ++at;
      continue;
    }
    const ByteRange match{at, at + token->content.size()};
    at = match.end;
    if (token->single_word && !stands_alone(text, match)) continue;
    if (!text.substr(0, match.begin).ends_with(token->only_behind)) continue;
    const ByteRange taken = with_swallowed_space(text, match, *token, done);
    pieces.push_back({{done, taken.begin}, token->id});
    done = taken.end;
  }
  pieces.push_back({{done, text.size()}, std::nullopt});
  return pieces;
}

std::size_t AddedTokenFinder::longest_size(std::string_view text) const {
  if (!first_bytes_[static_cast<unsigned char>(text[0])]) return 0;
  const AddedToken* token = longest(text, text.size());
  return token == nullptr ? 0 : token->content.size();
}

const AddedToken* AddedTokenFinder::longest(std::string_view text,
                                            std::size_t max_special_size) const {
  const AddedToken* best = nullptr;
  std::span<const AddedToken> candidates = tokens_;  // They start with the text's first `i` bytes.
  for (std::size_t i = 0; i < text.size() && !candidates.empty(); ++i) {
    candidates = std::ranges::equal_range(
        candidates, static_cast<unsigned char>(text[i]), {},
        [i](const AddedToken& token) { return static_cast<unsigned char>(token.content[i]); });
    while (!candidates.empty() && candidates.front().content.size() == i + 1) {
      if (!candidates.front().special || i < max_special_size) best = &candidates.front();
      candidates = candidates.subspan(1);
    }
  }
  return best;
}

}  // namespace troupe::tokenizer
