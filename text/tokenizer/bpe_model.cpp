#include "text/tokenizer/bpe_model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>

#include "text/tokenizer/fields.hpp"
#include "text/tokenizer/spelling.hpp"
#include "text/tokenizer/unicode.hpp"

namespace troupe::tokenizer {
namespace {

/// Finding a token's halves takes time quadratic in its size.
constexpr std::size_t max_derived_token_bytes = 1024;

/// A character without a token may still be part of one, so it gets a symbol past all ids.
TokenId stray_symbol(std::int32_t code) {
  return max_vocabulary_size + code;
}

/// A merge is written "a b" or ["a", "b"].
std::array<std::string_view, 2> halves_of(const json::Value& merge) {
  if (!merge.is_string()) {
    const json::Array& pair = merge.as_array();
    if (pair.size() != 2) throw json::Error(fmt::format("a merge has {} parts", pair.size()));
    return {pair[0].as_string(), pair[1].as_string()};
  }
  const std::string_view text = merge.as_string();
  const std::size_t space = text.find(' ');
  if (space == std::string_view::npos) throw json::Error(fmt::format("{:?} is not a pair", text));
  return {text.substr(0, space), text.substr(space + 1)};
}

TokenId id_of(std::string_view spelling, const FlatMap<std::string_view, TokenId>& by_spelling) {
  const TokenId* id = by_spelling.find(spelling);
  if (id == nullptr) {
    throw json::Error(fmt::format("{:?} is not in the vocabulary", spelling));
  }
  return *id;
}

}  // namespace

BpeModel::BpeModel(const BpeSource& source, std::span<const AddedToken> added)
    : by_characters_(source.alphabet == Alphabet::characters),
      unknown_(source.unknown),
      fuse_unknown_(source.fuse_unknown) {
  if (source.entries.empty()) throw json::Error("the vocabulary is empty");
  const Index by_spelling = define_tokens(source, added);
  index_tokens(source);
  if (by_characters_) index_characters(source);
  if (source.merges == nullptr) {
    derive_merges(source);
  } else {
    within("merges", [&] { read_merges(*source.merges, by_spelling); });
  }
  is_whole_word_ = std::vector<std::atomic<bool>>(tokens_.size());
  if (source.ignore_merges) {
    for (TokenId id = 0; id < size(); ++id) is_whole_word_[id] = is_plain_word(id);
  }
}

// No way from a word leads to a special token: a word that spells one has been judged ordinary.
bool BpeModel::is_plain_word(TokenId id) const {
  const Token& token = tokens_[id];
  return token.kind == Kind::word && !token.special && !token.bytes.empty();
}

void BpeModel::define(TokenId id, Token token) {
  if (!bytes(id).empty()) throw json::Error(fmt::format("two tokens have the id {}", id));
  if (id >= size()) tokens_.resize(id + 1);
  tokens_[id] = std::move(token);
}

BpeModel::Index BpeModel::define_tokens(const BpeSource& source,
                                        std::span<const AddedToken> added) {
  const auto spelt = [&source](std::string_view spelling) -> Token {
    if (source.alphabet == Alphabet::raw_bytes) return {std::string(spelling)};
    if (source.alphabet == Alphabet::visible_bytes) {
      std::optional<std::string> bytes = decode_visible_bytes(spelling);
      return bytes ? Token{std::move(*bytes)} : Token{std::string(spelling), Kind::literal};
    }
    const std::optional<char> byte = decode_byte_token(spelling);
    if (byte && source.byte_fallback) return {std::string(1, *byte), Kind::byte};
    return {replace_all(spelling, space_mark, " ")};
  };
  Index by_spelling(source.entries.size() + added.size());
  tokens_.reserve(source.entries.size() + added.size());
  for (const BpeSource::Entry& entry : source.entries) {
    define(entry.id, spelt(entry.spelling));
    by_spelling.set(entry.spelling, entry.id);
  }
  for (const AddedToken& token : added) {
    const TokenId* known = by_spelling.find(token.content);
    if ((known == nullptr || *known != token.id) && bytes(token.id) != token.content) {
      const bool has_marks = by_characters_ && !token.special;
      define(token.id, {has_marks ? replace_all(token.content, space_mark, " ") : token.content,
                        Kind::literal});
    }
    if (known == nullptr) by_spelling.set(token.content, token.id);
    if (token.special && has(token.id)) tokens_[token.id].special = true;
  }
  return by_spelling;
}

void BpeModel::index_tokens(const BpeSource& source) {
  const auto is_other = [this](const Token& token) {
    return by_characters_ || token.kind != Kind::word;
  };
  const std::size_t short_words = std::ranges::count_if(source.entries, [this](const auto& entry) {
    return ShortWord::fits(by_characters_ ? entry.spelling : bytes(entry.id));
  });
  words_ = WordIndex(short_words, source.entries.size() - short_words);
  others_ = Index(std::ranges::count_if(tokens_, is_other));
  // Of tokens with the same bytes, `find` gives the one that `encode` would.
  for (const Kind kind : {Kind::byte, Kind::word, Kind::literal}) {
    for (TokenId id = 0; id < size(); ++id) {
      const Token& token = tokens_[id];
      if (token.kind != kind || token.bytes.empty()) continue;
      if (is_other(token)) {
        others_.set(token.bytes, id);
      } else {
        words_.set(token.bytes, id);
      }
      if (token.bytes.size() == 1 && kind == (by_characters_ ? Kind::byte : Kind::word)) {
        byte_tokens_[static_cast<unsigned char>(token.bytes[0])] = id;
      }
    }
  }
}

void BpeModel::index_characters(const BpeSource& source) {
  std::size_t total = 0;
  for (const BpeSource::Entry& entry : source.entries) total += entry.spelling.size();
  spellings_.reserve(total);  // So that appending moves nothing that `words_` points to.
  cuts_after_.set();
  for (const auto& [spelling, id, score] : source.entries) {
    if (!is_plain_word(id)) continue;
    spellings_ += spelling;
    words_.set(std::string_view(spellings_).substr(spellings_.size() - spelling.size()), id);
    if (const Character first = first_character(spelling); first.size == spelling.size()) {
      for (auto code = std::ssize(character_symbols_); code <= first.code; ++code) {
        character_symbols_.push_back(stray_symbol(static_cast<std::int32_t>(code)));
      }
      character_symbols_[first.code] = id;
    }
    for (std::size_t at = spelling.find(space_mark, 1); at != std::string_view::npos;
         at = spelling.find(space_mark, at + 1)) {
      cuts_after_.reset(static_cast<unsigned char>(spelling[at - 1]));
    }
  }
  if (source.ignore_merges || words_.find(space_mark) == nullptr) cuts_after_.reset();
}

void BpeModel::read_merges(const json::Array& merges, const Index& by_spelling) {
  merges_ = Merges(merges.size());
  std::string joined;
  std::uint32_t rank = 0;
  for (const json::Value& merge : merges) {
    if (merge.is_string() && merge.as_string().starts_with("#version")) continue;
    const auto [left, right] = halves_of(merge);
    const TokenId left_id = id_of(left, by_spelling);
    const TokenId right_id = id_of(right, by_spelling);
    const TokenId merged = id_of(joined.assign(left).append(right), by_spelling);
    if (has(merged) && is_plain_word(merged)) merges_.add(left_id, right_id, merged, rank++);
  }
}

void BpeModel::derive_merges(const BpeSource& source) {
  const auto symbol_of = [this](std::string_view half) -> std::optional<TokenId> {
    if (const TokenId* id = words_.find(half)) return *id;
    const Character first = first_character(half);
    if (by_characters_ && first.size == half.size()) return stray_symbol(first.code);
    return std::nullopt;
  };
  std::vector<BpeSource::Entry> entries = source.entries;
  std::ranges::sort(entries, std::greater<>{}, &BpeSource::Entry::score);
  std::vector<std::array<TokenId, 4>> rules;
  TokenId rank = 0;  // Equal scores share one, so that the leftmost pair wins.
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const auto [spelling, id, score] = entries[i];
    if (i > 0 && score != entries[i - 1].score) ++rank;
    if (!is_plain_word(id)) continue;
    if (spelling.size() > max_derived_token_bytes) {
      throw Unsupported(fmt::format("a token of more than {} bytes", max_derived_token_bytes));
    }
    for (std::size_t cut = 1; cut < spelling.size(); ++cut) {
      if (by_characters_ && is_continuation_byte(spelling[cut])) continue;
      const std::optional<TokenId> left = symbol_of(spelling.substr(0, cut));
      const std::optional<TokenId> right = left ? symbol_of(spelling.substr(cut)) : std::nullopt;
      if (right) rules.push_back({*left, *right, id, rank});
    }
  }
  merges_ = Merges(rules.size());
  for (const auto& [left, right, merged, place] : rules) merges_.add(left, right, merged, place);
}

// SentencePiece's words are whole texts. Their parts are mostly tokens, which need no merging.
void BpeModel::encode(std::string_view word, std::vector<TokenId>& ids) const {
  std::size_t done = 0;
  if (cuts_after_.any()) {
    for (std::size_t at = 1; at < word.size(); ++at) {
      if (word[at] != space_mark[0] || !word.substr(at).starts_with(space_mark) ||
          !cuts_after_[static_cast<unsigned char>(word[at - 1])]) {
        continue;
      }
      encode_part(word.substr(done, at - done), ids);
      done = at;
    }
  }
  encode_part(word.substr(done), ids);
}

void BpeModel::encode_part(std::string_view part, std::vector<TokenId>& ids) const {
  const TokenId* whole = words_.find(part);
  if (whole != nullptr && is_whole_word_[*whole].load(std::memory_order_relaxed)) {
    ids.push_back(*whole);
    return;
  }
  const std::size_t first = ids.size();
  if (by_characters_) {
    merge_characters(part, ids);
  } else {
    merge_bytes(part, ids);
  }
  if (whole != nullptr && ids.size() == first + 1 && ids.back() == *whole) {
    is_whole_word_[*whole].store(true, std::memory_order_relaxed);
  }
}

// A byte without a token becomes the unknown token, or is dropped when there is none.
void BpeModel::merge_bytes(std::string_view part, std::vector<TokenId>& ids) const {
  const std::size_t first = ids.size();
  bool after_unknown = false;
  for (const char byte : part) {
    const std::optional<TokenId> id = byte_tokens_[static_cast<unsigned char>(byte)];
    if (id) {
      ids.push_back(*id);
    } else if (unknown_ && !(fuse_unknown_ && after_unknown)) {
      ids.push_back(*unknown_);
    }
    after_unknown = !id;
  }
  merges_.apply(ids, first);
}

void BpeModel::merge_characters(std::string_view part, std::vector<TokenId>& ids) const {
  const std::size_t first = ids.size();
  bool has_strays = false;
  while (!part.empty()) {
    const auto [code, size] = first_character(part);
    ids.push_back(code < std::ssize(character_symbols_) ? character_symbols_[code]
                                                        : stray_symbol(code));
    has_strays |= ids.back() >= stray_symbol(0);
    part.remove_prefix(size);
  }
  merges_.apply(ids, first);
  if (!has_strays) return;

  const std::vector<TokenId> symbols(ids.begin() + static_cast<std::ptrdiff_t>(first), ids.end());
  ids.resize(first);
  const auto token_of = [this](char byte) { return byte_tokens_[static_cast<std::uint8_t>(byte)]; };
  bool after_unknown = false;
  for (const TokenId symbol : symbols) {
    const std::string bytes = symbol < stray_symbol(0) ? "" : to_utf8(symbol - stray_symbol(0));
    const bool is_known =
        std::ranges::all_of(bytes, [&](char byte) { return token_of(byte).has_value(); });
    if (bytes.empty()) {
      ids.push_back(symbol);
    } else if (is_known) {
      for (const char byte : bytes) ids.push_back(*token_of(byte));
    } else if (unknown_ && !(fuse_unknown_ && after_unknown)) {
      ids.push_back(*unknown_);
    }
    after_unknown = !is_known;
  }
}

std::optional<TokenId> BpeModel::find(std::string_view bytes) const {
  const TokenId* id = others_.find(bytes);
  if (id == nullptr && !by_characters_) id = words_.find(bytes);
  return id == nullptr ? std::nullopt : std::optional(*id);
}

}  // namespace troupe::tokenizer
