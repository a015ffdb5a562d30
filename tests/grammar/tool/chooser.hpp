#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "text/grammar/matcher.hpp"

namespace troupe::testing {

using Mask = std::vector<std::uint64_t>;

inline bool allows(const Mask& mask, TokenId token) {
  return (mask[token / 64] >> (token % 64) & 1) != 0;
}

/// Picks a walk's tokens. Uniform choice would spend every walk in its first string.
class Chooser {
 public:
  explicit Chooser(const Tokenizer& tokenizer);

  /// The schema's words are offered now and then, since luck alone rarely fits a pattern.
  void start(std::string schema_text, std::uint64_t seed);

  std::size_t below(std::size_t limit) { return random_() % limit; }
  bool one_in(std::size_t odds) { return below(odds) == 0; }

  /// Any token, with the awkward kinds as likely as the common ones. The mask is not empty.
  TokenId explore(const Mask& mask);

  /// A token that brings the JSON `text` nearer to its end, if it can tell. The mask is not empty.
  TokenId close(const Mask& mask, const std::string& text, grammar::Matcher& matcher);

 private:
  std::optional<TokenId> pick(const Mask& mask, const std::vector<TokenId>& tokens);
  std::optional<TokenId> allowed_byte(const Mask& mask, char byte) const;
  std::optional<TokenId> pick_byte(const Mask& mask, std::string_view bytes);
  void choose_schema_string();
  std::optional<TokenId> next_of_schema(const Mask& mask);
  std::optional<TokenId> last_before(std::string_view closers, const Mask& mask,
                                     grammar::Matcher& matcher);

  std::array<std::optional<TokenId>, 256> byte_tokens_;
  std::vector<std::vector<TokenId>> kinds_;
  std::vector<TokenId> all_;
  std::string schema_text_;
  std::size_t schema_place_ = 0;
  std::mt19937_64 random_;
};

}  // namespace troupe::testing
