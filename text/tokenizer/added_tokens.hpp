#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/json/value.hpp"
#include "text/token.hpp"

namespace troupe::tokenizer {

/// A token that is found in the text as a whole, before the text is cut into words.
struct AddedToken {
  TokenId id = 0;
  std::string content;
  bool special = false;
  bool normalized = false;   // Looked for after the normalizer has run.
  bool single_word = false;  // Not next to a word character.
  bool lstrip = false;       // Swallows the white space before it.
  bool rstrip = false;       // Swallows the white space behind it.
  bool found_in_text = true;
  std::string only_behind;  // Found only right behind this text.
};

/// From an entry of tokenizer.json's `added_tokens` or tokenizer_config.json's like list.
AddedToken read_added_token(const json::Value& config, TokenId id);

class AddedTokenFinder {
 public:
  /// Ordinary text, which may be empty, and the added token behind it.
  struct Piece {
    ByteRange text;
    std::optional<TokenId> token;  // Only the last piece has none.
  };

  AddedTokenFinder() = default;
  explicit AddedTokenFinder(std::vector<AddedToken> tokens);

  /// The leftmost token wins, then the longest. No special one overlaps a client's range.
  std::vector<Piece> split(std::string_view text, std::span<const ByteRange> client_ranges) const;

  /// The size of the longest token that starts `text`, or zero. `text` is not empty.
  std::size_t longest_size(std::string_view text) const;

 private:
  /// The longest token that starts `text`, of the special ones only those up to the given size.
  const AddedToken* longest(std::string_view text, std::size_t max_special_size) const;

  std::vector<AddedToken> tokens_;  // Sorted by content, so that a common prefix is a range.
  std::bitset<256> first_bytes_;
};

}  // namespace troupe::tokenizer
