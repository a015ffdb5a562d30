#pragma once

#include <span>
#include <string>

#include "actors/events.hpp"
#include "text/json/value.hpp"
#include "text/tokenizer/tokenizer.hpp"

// How tokens appear in replies.
namespace troupe::api {

/// The token's text; `bytes:\xe9\xac` for one that is not whole characters, so that no two tokens
/// share a name.
std::string token_name(const Tokenizer& tokenizer, TokenId token);

/// JSON has no infinity: an impossible token gets OpenAI's -9999.
json::Value logprob_number(float logprob);

/// `[{"token","logprob","bytes","top_logprobs"}]`, as in chat and responses.
json::Array logprob_entries(const Tokenizer& tokenizer, std::span<const SampledToken> tokens);

json::Array id_list(std::span<const TokenId> ids);
json::Array id_list(std::span<const SampledToken> tokens);

/// The stop string or id that matched, or null.
json::Value stop_reason(const std::optional<Finish>& finish);

}  // namespace troupe::api
