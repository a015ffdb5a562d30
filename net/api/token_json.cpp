#include "net/api/token_json.hpp"

#include <fmt/core.h>

#include "text/utf8.hpp"

namespace troupe::api {
namespace {

json::Value logprob_entry(const Tokenizer& tokenizer, TokenId token, float logprob) {
  json::Array bytes;
  for (const char byte : tokenizer.bytes(token)) {
    bytes.emplace_back(static_cast<unsigned char>(byte));
  }
  json::Value entry;
  entry.set("token", token_name(tokenizer, token));
  entry.set("logprob", logprob_number(logprob));
  entry.set("bytes", std::move(bytes));
  return entry;
}

}  // namespace

std::string token_name(const Tokenizer& tokenizer, TokenId token) {
  const std::string_view bytes = tokenizer.bytes(token);
  if (std::string text = utf8::sanitize(bytes); text == bytes) return text;
  std::string name = "bytes:";
  for (const char byte : bytes) name += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  return name;
}

json::Value logprob_number(float logprob) {
  constexpr float lowest = -9999;
  return static_cast<double>(logprob > lowest ? logprob : lowest);
}

json::Array logprob_entries(const Tokenizer& tokenizer, std::span<const SampledToken> tokens) {
  json::Array entries;
  for (const SampledToken& token : tokens) {
    json::Array top;
    for (const TokenLogprob& other : token.top) {
      top.push_back(logprob_entry(tokenizer, other.token, other.logprob));
    }
    entries.push_back(logprob_entry(tokenizer, token.token, token.logprob.value()));
    entries.back().set("top_logprobs", std::move(top));
  }
  return entries;
}

json::Array id_list(std::span<const TokenId> ids) {
  return {ids.begin(), ids.end()};
}

json::Array id_list(std::span<const SampledToken> tokens) {
  json::Array ids;
  for (const SampledToken& token : tokens) ids.emplace_back(token.token);
  return ids;
}

json::Value stop_reason(const std::optional<Finish>& finish) {
  if (!finish) return nullptr;
  if (const auto* text = std::get_if<std::string>(&finish->stop_reason)) return *text;
  if (const auto* token = std::get_if<TokenId>(&finish->stop_reason)) return *token;
  return nullptr;
}

}  // namespace troupe::api
