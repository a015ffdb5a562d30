#include "text/tokenizer/detokenizer.hpp"

#include <algorithm>
#include <utility>

#include "text/utf8.hpp"

namespace troupe {

Detokenizer::Detokenizer(const Tokenizer& tokenizer, bool skip_special_tokens,
                         std::span<const TokenId> kept)
    : tokenizer_(&tokenizer), skip_special_tokens_(skip_special_tokens), kept_(kept) {}

Detokenizer Detokenizer::for_text(const Tokenizer& tokenizer, bool skip_special_tokens) {
  Detokenizer detokenizer(tokenizer, skip_special_tokens);
  detokenizer.drops_added_spaces_ = true;
  if (tokenizer.adds_space_after(std::nullopt)) detokenizer.drop_lead(" ");
  return detokenizer;
}

std::string Detokenizer::push(TokenId id) {
  if (skip_special_tokens_ && tokenizer_->is_special(id) && std::ranges::count(kept_, id) == 0) {
    return {};
  }
  std::string_view own = tokenizer_->bytes(id);
  const auto dropped = std::ranges::mismatch(own, lead_).in1 - own.begin();
  own.remove_prefix(dropped);
  lead_.remove_prefix(own.empty() ? dropped : std::ssize(lead_));
  if (drops_added_spaces_ && tokenizer_->adds_space_after(id)) lead_ = " ";
  held_ += own;
  const std::string_view bytes = held_;
  std::size_t complete = 0;
  while (complete < bytes.size()) {
    const utf8::Unit unit = utf8::first_unit(bytes.substr(complete));
    if (unit.kind == utf8::Unit::Kind::unfinished) break;
    complete += unit.size;
  }
  std::string text = utf8::sanitize(bytes.substr(0, complete));
  held_.erase(0, complete);
  return text;
}

std::string Detokenizer::finish() {
  return utf8::sanitize(std::exchange(held_, {}));
}

std::string detokenize(const Tokenizer& tokenizer, std::span<const TokenId> ids,
                       bool skip_special_tokens) {
  Detokenizer detokenizer = Detokenizer::for_text(tokenizer, skip_special_tokens);
  std::string text;
  for (const TokenId id : ids) text += detokenizer.push(id);
  text += detokenizer.finish();
  return text;
}

}  // namespace troupe
