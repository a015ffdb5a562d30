#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/json/value.hpp"
#include "text/tokenizer/added_tokens.hpp"
#include "text/tokenizer/bpe.hpp"
#include "text/tokenizer/flat_map.hpp"

namespace troupe::tokenizer {

/// Byte-level BPE: the vocabulary, and the way from a word to its tokens.
class ByteLevelModel {
 public:
  /// From the file's `model`. An added token that its vocabulary holds too gets the id from there.
  ByteLevelModel(const json::Value& config, std::span<AddedToken> added);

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

  struct Token {
    std::string bytes;
    bool special = false;
    bool literal = false;  // Added, or not spelt in the byte alphabet: merges never make it.
  };

  bool has(TokenId id) const { return id >= 0 && id < size(); }
  void define(TokenId id, Token token);
  Index read_vocabulary(const json::Value& vocabulary);
  void read_merges(const json::Value& merges, const Index& by_spelling);
  void index_tokens();

  std::vector<Token> tokens_;
  Index words_;     // By bytes, which `tokens_` owns.
  Index literals_;  // Likewise.
  std::array<std::optional<TokenId>, 256> byte_tokens_;
  Merges merges_;
  std::optional<TokenId> unknown_;
  bool fuse_unknown_ = false;
  /// By id: a word with this token's bytes is known to become this token, so merging is skipped.
  mutable std::vector<std::atomic<bool>> is_whole_word_;
};

}  // namespace troupe::tokenizer
