#pragma once

#include <array>
#include <atomic>
#include <bitset>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/json/value.hpp"
#include "text/tokenizer/added_tokens.hpp"
#include "text/tokenizer/bpe.hpp"
#include "text/tokenizer/flat_map.hpp"
#include "text/tokenizer/word_index.hpp"

namespace troupe::tokenizer {

/// What a word is made of before any merge, and how a file spells tokens.
enum class Alphabet {
  visible_bytes,  // Bytes, each spelt as one visible character: "Ġa" is " a".
  raw_bytes,      // Bytes, spelt as they are.
  characters,     // Characters, as in SentencePiece: "▁a" is " a".
};

/// A vocabulary as a file gives it. It points into the file's contents.
struct BpeSource {
  struct Entry {
    std::string_view spelling;
    TokenId id = 0;
    double score = 0;
  };

  Alphabet alphabet = Alphabet::visible_bytes;
  std::vector<Entry> entries;
  /// In order. Without a list, any two tokens that spell a third merge, the highest score first.
  const json::Array* merges = nullptr;
  std::optional<TokenId> unknown;
  bool fuse_unknown = false;
  bool byte_fallback = false;  // A character without a token is spelt with tokens like "<0xE9>".
  bool ignore_merges = false;  // A word that is a token is never cut.
};

/// The vocabulary, and the way from a word to its tokens.
class BpeModel {
 public:
  BpeModel(const BpeSource& source, std::span<const AddedToken> added);

  /// Appends the word's tokens. Thread-safe.
  void encode(std::string_view word, std::vector<TokenId>& ids) const;

  std::string_view bytes(TokenId id) const {
    return has(id) ? tokens_[id].bytes : std::string_view();
  }
  bool is_special(TokenId id) const { return has(id) && tokens_[id].special; }
  std::optional<TokenId> find(std::string_view bytes) const;
  int size() const { return static_cast<int>(tokens_.size()); }

 private:
  using Index = FlatMap<std::string_view, TokenId>;

  enum class Kind : std::uint8_t {
    word,
    literal,  // Added, or not spelt in the alphabet: merges never make it.
    byte,     // Byte fallback's.
  };

  struct Token {
    std::string bytes;
    Kind kind = Kind::word;
    bool special = false;
  };

  bool has(TokenId id) const { return id >= 0 && id < size(); }
  bool is_plain_word(TokenId id) const;
  void define(TokenId id, Token token);
  Index define_tokens(const BpeSource& source, std::span<const AddedToken> added);
  void index_tokens(const BpeSource& source);
  void index_characters(const BpeSource& source);
  void read_merges(const json::Array& merges, const Index& by_spelling);
  void derive_merges(const BpeSource& source);

  void encode_part(std::string_view part, std::vector<TokenId>& ids) const;
  void merge_bytes(std::string_view part, std::vector<TokenId>& ids) const;
  void merge_characters(std::string_view part, std::vector<TokenId>& ids) const;

  bool by_characters_;
  std::vector<Token> tokens_;
  std::string spellings_;  // Of words made of characters, whose bytes differ from what is matched.
  WordIndex words_;        // By the text that they match, which `tokens_` or `spellings_` owns.
  Index others_;           // By bytes: what `find` does not get from `words_`.
  std::array<std::optional<TokenId>, 256> byte_tokens_;
  std::vector<TokenId> character_symbols_;  // By code point.
  /// By the byte before a "▁": no token holds the two, so a word can be cut between them.
  std::bitset<256> cuts_after_;
  Merges merges_;
  std::optional<TokenId> unknown_;
  bool fuse_unknown_;
  /// By id: a word with this token's text is known to become this token, so merging is skipped.
  mutable std::vector<std::atomic<bool>> is_whole_word_;
};

}  // namespace troupe::tokenizer
