#pragma once

#include <algorithm>
#include <catch2/catch.hpp>
#include <string>

#include "text/grammar/compile.hpp"
#include "text/grammar/matcher.hpp"

namespace troupe::grammar::gbnf_testing {

/// Token b is the byte b. Longer ones follow, which cross the ends of terminals.
class ByteTokenizer final : public Tokenizer {
 public:
  ByteTokenizer() {
    for (int byte = 0; byte < 256; ++byte) texts_.emplace_back(1, static_cast<char>(byte));
    texts_.insert(texts_.end(), {"aa", "ab", "ba", "bb", "aab", "aba", "bab", "bbb", "abba"});
  }

  std::vector<TokenId> encode(std::string_view text, const EncodeOptions&) const override {
    std::vector<TokenId> tokens;
    for (const unsigned char byte : text) tokens.push_back(byte);
    return tokens;
  }
  std::string_view bytes(TokenId id) const override { return texts_[id]; }
  bool is_special(TokenId) const override { return false; }
  std::optional<TokenId> find(std::string_view bytes) const override {
    const auto found = std::find(texts_.begin(), texts_.end(), bytes);
    if (found == texts_.end()) return std::nullopt;
    return static_cast<TokenId>(found - texts_.begin());
  }
  int size() const override { return static_cast<int>(texts_.size()); }

 private:
  std::vector<std::string> texts_;
};

inline std::shared_ptr<const Grammar> compile_gbnf(std::string text) {
  return compile({.kind = Constraint::Kind::gbnf, .text = std::move(text)});
}

struct Harness {
  std::shared_ptr<const Tokenizer> tokenizer = std::make_shared<ByteTokenizer>();
  MaskCache cache{tokenizer, tokenizer->size(), std::size_t{256} << 20};

  bool matches(const std::shared_ptr<const Grammar>& grammar, std::string_view text) {
    Matcher matcher(cache, grammar);
    for (const unsigned char byte : text) {
      if (!matcher.accept(byte)) return false;
    }
    return matcher.can_end();
  }
};

}  // namespace troupe::grammar::gbnf_testing
