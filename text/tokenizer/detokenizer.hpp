#pragma once

#include <span>
#include <string>

#include "text/tokenizer/tokenizer.hpp"

namespace troupe {

/// Turns a stream of tokens into valid UTF-8, holding back an unfinished character.
class Detokenizer {
 public:
  /// `kept` tokens are never skipped. They and the tokenizer must outlive this object.
  Detokenizer(const Tokenizer& tokenizer, bool skip_special_tokens,
              std::span<const TokenId> kept = {});

  /// For tokens that `encode` made of a whole text: the spaces that it added are dropped again.
  static Detokenizer for_text(const Tokenizer& tokenizer, bool skip_special_tokens);

  /// Drops as much of `lead` as the stream starts with. It must outlive this object.
  void drop_lead(std::string_view lead) { lead_ = lead; }

  /// The text that this token completes.
  std::string push(TokenId id);

  /// Ends the stream: an unfinished character becomes U+FFFD.
  std::string finish();

 private:
  const Tokenizer* tokenizer_;
  bool skip_special_tokens_;
  std::span<const TokenId> kept_;
  std::string held_;
  std::string_view lead_;
  bool drops_added_spaces_ = false;
};

/// The inverse of `encode`.
std::string detokenize(const Tokenizer& tokenizer, std::span<const TokenId> ids,
                       bool skip_special_tokens);

}  // namespace troupe
