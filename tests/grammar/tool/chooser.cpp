#include "tests/grammar/tool/chooser.hpp"

#include <algorithm>

#include "text/utf8.hpp"

namespace troupe::testing {
namespace {

constexpr std::string_view plain_bytes =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:/@+ ";

bool ends_in_string(std::string_view text) {
  bool inside = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') inside = !inside;
    if (text[i] == '\\') ++i;
  }
  return inside;
}

}  // namespace

Chooser::Chooser(const Tokenizer& tokenizer) {
  for (TokenId token = 0; token < tokenizer.size(); ++token) {
    const std::string_view bytes = tokenizer.bytes(token);
    const auto has = [&](std::string_view some) { return bytes.find_first_of(some) != bytes.npos; };
    const auto is_all = [&](std::string_view some) {
      return bytes.find_first_not_of(some) == bytes.npos;
    };
    const std::array belongs{true,
                             bytes.size() == 1,
                             has("\""),
                             has("\\"),
                             has(",:"),
                             has("[{"),
                             has("]}"),
                             is_all("0123456789"),
                             is_all("+-.eE0"),
                             is_all("udD89cC"),  // Escapes, and surrogates among them.
                             is_all(" \t\r\n"),
                             utf8::sanitize(bytes) != bytes};
    kinds_.resize(belongs.size());
    for (std::size_t kind = 0; kind < belongs.size(); ++kind) {
      if (belongs[kind]) kinds_[kind].push_back(token);
    }
    if (bytes.size() == 1) byte_tokens_[static_cast<unsigned char>(bytes[0])] = token;
  }
  all_ = kinds_.front();
}

void Chooser::start(std::string schema_text, std::uint64_t seed) {
  schema_text_ = std::move(schema_text);
  schema_place_ = schema_text_.size();
  random_.seed(seed);
}

TokenId Chooser::explore(const Mask& mask) {
  if (const auto token = next_of_schema(mask)) return *token;
  for (int attempt = 0; attempt < 4; ++attempt) {
    if (const auto token = pick(mask, kinds_[below(kinds_.size())])) return *token;
  }
  return *pick(mask, all_);
}

TokenId Chooser::close(const Mask& mask, const std::string& text, grammar::Matcher& matcher) {
  const bool in_string = ends_in_string(text);
  // A required key, or an item for `contains`, may be put off for as long as others are written.
  if (in_string && text.ends_with('"') && one_in(2)) choose_schema_string();
  if (in_string && schema_place_ < schema_text_.size()) {
    if (const auto token = next_of_schema(mask)) return *token;
  }
  if (!in_string && text.ends_with(' ') && one_in(4)) {
    if (const auto token = pick_byte(mask, "{[\"ntf-123456789")) return *token;
  }
  const std::string_view closers = in_string ? "\"" : "}],";
  for (const char closer : closers) {
    if (const auto token = allowed_byte(mask, closer)) return *token;
  }
  if (const auto token = last_before(closers, mask, matcher)) return *token;
  std::optional<TokenId> token;
  if (in_string) {
    token = next_of_schema(mask);
    if (!token && one_in(3)) token = pick_byte(mask, "0123456789");
    if (!token && !one_in(8)) token = pick_byte(mask, plain_bytes);
  } else if (!one_in(8)) {
    token = pick_byte(mask, "ntf\":-.e0123456789");  // Anything but more nesting.
  }
  if (!token) token = pick(mask, kinds_[1]);
  return token ? *token : *pick(mask, all_);
}

std::optional<TokenId> Chooser::pick(const Mask& mask, const std::vector<TokenId>& tokens) {
  if (tokens.empty()) return std::nullopt;
  for (int attempt = 0; attempt < 16; ++attempt) {
    if (const TokenId token = tokens[below(tokens.size())]; allows(mask, token)) return token;
  }
  std::vector<TokenId> allowed;
  for (const TokenId token : tokens) {
    if (allows(mask, token)) allowed.push_back(token);
  }
  if (allowed.empty()) return std::nullopt;
  return allowed[below(allowed.size())];
}

std::optional<TokenId> Chooser::allowed_byte(const Mask& mask, char byte) const {
  const std::optional<TokenId> token = byte_tokens_[static_cast<unsigned char>(byte)];
  return token && allows(mask, *token) ? token : std::nullopt;
}

std::optional<TokenId> Chooser::pick_byte(const Mask& mask, std::string_view bytes) {
  std::vector<TokenId> tokens;
  for (const char byte : bytes) {
    if (const auto token = allowed_byte(mask, byte)) tokens.push_back(*token);
  }
  return pick(mask, tokens);
}

void Chooser::choose_schema_string() {
  std::vector<std::size_t> starts;
  for (std::size_t at = 1; at < schema_text_.size(); ++at) {
    const char before = schema_text_[at - 1];
    if (schema_text_[at] == '"' && (before == '[' || before == ',')) starts.push_back(at + 1);
  }
  if (!starts.empty()) schema_place_ = starts[below(starts.size())];
}

/// Copies from the start of one of the schema's strings, for as long as the mask agrees.
std::optional<TokenId> Chooser::next_of_schema(const Mask& mask) {
  const std::size_t end = schema_text_.size();
  if (schema_place_ >= end && one_in(5)) {
    schema_place_ = std::min(schema_text_.find_first_of("\"^(|", below(end)), end) + 1;
  }
  if (schema_place_ >= end) return std::nullopt;
  const char byte = schema_text_[schema_place_++];
  const std::optional<TokenId> token = allowed_byte(mask, byte);
  if (!token || byte == '"' || one_in(60)) schema_place_ = end;
  return token;
}

/// A byte after which the text may end, or one of `closers` may come.
std::optional<TokenId> Chooser::last_before(std::string_view closers, const Mask& mask,
                                            grammar::Matcher& matcher) {
  const std::size_t first = below(plain_bytes.size());
  for (std::size_t i = 0; i < plain_bytes.size(); ++i) {
    const auto token = allowed_byte(mask, plain_bytes[(first + i) % plain_bytes.size()]);
    if (!token || !matcher.accept(*token)) continue;
    const bool closes = std::ranges::any_of(closers, [&](char byte) {
      const std::optional<TokenId> closer = byte_tokens_[static_cast<unsigned char>(byte)];
      return closer && matcher.accept(*closer);
    });
    const bool is_last = closes || matcher.can_end();
    matcher.roll_back(closes ? 2 : 1);
    if (is_last) return token;
  }
  return std::nullopt;
}

}  // namespace troupe::testing
