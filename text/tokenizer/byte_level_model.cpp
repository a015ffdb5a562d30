#include "text/tokenizer/byte_level_model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "text/tokenizer/fields.hpp"
#include "text/tokenizer/unicode.hpp"

namespace troupe::tokenizer {
namespace {

/// Visible Latin-1 characters stand for themselves; the other 68 bytes follow from U+0100 on.
constexpr auto byte_of_character = [] {
  std::array<int, 256 + 68> bytes{};
  int next_stand_in = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes[byte] = visible ? byte : -1;
    if (!visible) bytes[next_stand_in++] = byte;
  }
  return bytes;
}();

/// The bytes of a token that is spelt with one visible character a byte ("Ġa" is " a").
std::optional<std::string> decode_byte_level(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const Character character = first_character(spelling);
    const auto code = static_cast<std::size_t>(character.code);
    if (code >= byte_of_character.size() || byte_of_character[code] < 0) return std::nullopt;
    bytes += static_cast<char>(byte_of_character[code]);
    spelling.remove_prefix(character.size);
  }
  return bytes;
}

void refuse_other_models(const json::Value& config) {
  // The oldest files have no type.
  if (!config["type"].is_null() && string_field(config, "type") != "BPE") {
    throw Unsupported(fmt::format("the model type {:?}", string_field(config, "type")));
  }
  if (bool_field(config, "byte_fallback")) {
    throw Unsupported("SentencePiece-style BPE (byte_fallback)");
  }
  const json::Value& dropout = config["dropout"];
  if (!dropout.is_null() && !(dropout.is_number() && dropout.as_number() == 0)) {
    throw Unsupported("BPE with dropout");
  }
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!config[affix].is_null() && !string_field(config, affix).empty()) {
      throw Unsupported(fmt::format("BPE with {}", affix));
    }
  }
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

ByteLevelModel::ByteLevelModel(const json::Value& config, std::span<AddedToken> added) {
  refuse_other_models(config);
  const Index by_spelling = read_field(
      config, "vocab", [this](const json::Value& value) { return read_vocabulary(value); });
  read_field(config, "unk_token", [&](const json::Value& value) {
    if (!value.is_null()) unknown_ = id_of(value.as_string(), by_spelling);
  });
  fuse_unknown_ = bool_field(config, "fuse_unk");

  for (AddedToken& token : added) {
    if (const TokenId* known = by_spelling.find(token.content)) {
      token.id = *known;
    } else if (bytes(token.id) != token.content) {
      define(token.id, {.bytes = token.content, .literal = true});
    }
    if (token.special && has(token.id)) tokens_[token.id].special = true;
  }
  read_field(config, "merges", [&](const json::Value& value) { read_merges(value, by_spelling); });
  index_tokens();

  is_whole_word_ = std::vector<std::atomic<bool>>(tokens_.size());
  if (bool_field(config, "ignore_merges")) {
    // Not the special tokens: a word that spells one has been judged ordinary text.
    for (TokenId id = 0; id < size(); ++id) is_whole_word_[id] = !tokens_[id].special;
  }
}

void ByteLevelModel::define(TokenId id, Token token) {
  if (!bytes(id).empty()) throw json::Error(fmt::format("two tokens have the id {}", id));
  if (id >= size()) tokens_.resize(id + 1);
  tokens_[id] = std::move(token);
}

ByteLevelModel::Index ByteLevelModel::read_vocabulary(const json::Value& vocabulary) {
  const json::Object& entries = vocabulary.as_object();
  if (entries.empty()) throw json::Error("it is empty");
  Index by_spelling(entries.size());
  tokens_.reserve(entries.size());
  for (const auto& [spelling, value] : entries) {
    const TokenId id = as_token_id(value);
    const std::optional<std::string> bytes = decode_byte_level(spelling);
    define(id, {.bytes = bytes.value_or(spelling), .literal = !bytes});
    by_spelling.set(spelling, id);
  }
  return by_spelling;
}

void ByteLevelModel::read_merges(const json::Value& merges, const Index& by_spelling) {
  merges_ = Merges(merges.as_array().size());
  std::string joined;
  for (const json::Value& merge : merges.as_array()) {
    if (merge.is_string() && merge.as_string().starts_with("#version")) continue;
    const auto [left, right] = halves_of(merge);
    const TokenId left_id = id_of(left, by_spelling);
    const TokenId right_id = id_of(right, by_spelling);
    const TokenId merged = id_of(joined.assign(left).append(right), by_spelling);
    // Otherwise a client's text could become a special token after all.
    if (!is_special(merged)) merges_.add(left_id, right_id, merged);
  }
}

void ByteLevelModel::index_tokens() {
  words_ = Index(tokens_.size());
  literals_ = Index(std::ranges::count(tokens_, true, &Token::literal));
  for (TokenId id = 0; id < size(); ++id) {
    const Token& token = tokens_[id];
    if (token.bytes.empty()) continue;
    (token.literal ? literals_ : words_).set(token.bytes, id);
    if (!token.literal && token.bytes.size() == 1) {
      byte_tokens_[static_cast<unsigned char>(token.bytes[0])] = id;
    }
  }
}

void ByteLevelModel::encode(std::string_view word, std::vector<TokenId>& ids) const {
  const TokenId* whole = words_.find(word);
  if (whole != nullptr && is_whole_word_[*whole].load(std::memory_order_relaxed)) {
    ids.push_back(*whole);
    return;
  }

  // A byte without a token becomes the unknown token, or is dropped when there is none.
  const std::size_t first = ids.size();
  bool after_unknown = false;
  for (const char byte : word) {
    const std::optional<TokenId> id = byte_tokens_[static_cast<unsigned char>(byte)];
    if (id) {
      ids.push_back(*id);
    } else if (unknown_ && !(fuse_unknown_ && after_unknown)) {
      ids.push_back(*unknown_);
    }
    after_unknown = !id;
  }
  merges_.apply(ids, first);

  if (whole != nullptr && ids.size() == first + 1 && ids.back() == *whole) {
    is_whole_word_[*whole].store(true, std::memory_order_relaxed);
  }
}

std::optional<TokenId> ByteLevelModel::find(std::string_view bytes) const {
  for (const Index* index : {&literals_, &words_}) {
    if (const TokenId* id = index->find(bytes)) return *id;
  }
  return std::nullopt;
}

}  // namespace troupe::tokenizer
