#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "text/grammar/strings/expression.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace troupe::grammar {

/// Characters that a JSON string holds unescaped, and that `.` matches.
inline constexpr std::array<CharRange, 5> plain_characters{
    {{0x20, 0x21}, {0x23, 0x5B}, {0x5D, 0x2027}, {0x202A, 0xD7FF}, {0xE000, last_character}}};

inline void allow(std::span<std::uint64_t> mask, TokenId token) {
  mask[static_cast<std::uint32_t>(token) / 64] |= std::uint64_t{1} << (token & 63);
}
inline void forbid(std::span<std::uint64_t> mask, TokenId token) {
  mask[static_cast<std::uint32_t>(token) / 64] &= ~(std::uint64_t{1} << (token & 63));
}
inline bool allows(std::span<const std::uint64_t> mask, TokenId token) {
  return (mask[static_cast<std::uint32_t>(token) / 64] >> (token & 63) & 1) != 0;
}

/// A tokenizer's tokens, indexed for masks. A token is *plain* when it is whole plain characters.
class Vocabulary {
 public:
  static constexpr std::size_t max_token_bytes = 256;  // A longer token is never allowed.
  static constexpr TokenId no_token = -1;

  /// Of a trie. Siblings are neighbours, so a refused subtree costs no cache miss.
  struct Node {
    std::uint32_t first_child = 0;
    TokenId token = no_token;
    std::uint16_t child_count = 0;
    std::uint8_t byte = 0;
  };

  Vocabulary(std::shared_ptr<const Tokenizer> tokenizer, int size);

  const Tokenizer& tokenizer() const { return *tokenizer_; }
  std::size_t mask_words() const { return plain_.size(); }

  /// As a grammar reads it: a special token is marked, and one that is never allowed is empty.
  std::string_view spelling(TokenId token) const;

  const Node& all_tokens() const { return nodes_[0]; }
  const Node& tokens_not_plain() const { return nodes_[1]; }
  std::span<const Node> children(const Node& node) const {
    return {nodes_.data() + node.first_child, node.child_count};
  }
  const Node* find(std::string_view bytes) const;

  std::span<const std::uint64_t> plain() const { return plain_; }
  std::span<const std::uint64_t> plain_up_to(std::uint32_t characters) const;
  std::uint32_t longest_plain() const { return longest_plain_; }

  std::span<const TokenId> tokens_with_comma() const { return tokens_with_comma_; }

  /// The trie holds one token for each spelling; this allows the others alike.
  void allow_twins(std::span<std::uint64_t> mask) const;

 private:
  void build_trie(std::uint32_t node, std::span<const TokenId> sorted, std::size_t depth);
  void index_plain(std::span<const TokenId> tokens);

  std::shared_ptr<const Tokenizer> tokenizer_;
  std::string spellings_;
  std::vector<std::uint32_t> spelling_starts_;
  std::vector<Node> nodes_;
  std::vector<std::uint64_t> plain_;
  std::vector<std::uint64_t> plain_by_length_;  // A mask for each length below the longest.
  std::uint32_t longest_plain_ = 0;
  std::vector<TokenId> tokens_with_comma_;
  std::vector<std::pair<TokenId, TokenId>> twins_;  // In the trie, and not.
};

}  // namespace troupe::grammar
