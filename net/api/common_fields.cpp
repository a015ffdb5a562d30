#include "net/api/common_fields.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "net/api/limits.hpp"

namespace troupe::api {
namespace {

/// Fields of OpenAI's and vLLM's that change the reply, so that ignoring one would mislead.
constexpr std::array<std::pair<std::string_view, std::string_view>, 11> unsupported_fields{{
    {"structural_tag", "structural tags"},
    {"moderation", "moderation"},
    {"use_beam_search", "beam search"},
    {"truncate_prompt_tokens", "cutting the prompt"},
    {"prompt_logprobs", "prompt logprobs other than by echo"},
    {"prompt_embeds", "embeddings as input"},
    {"bad_words", "banned words"},
    {"allowed_token_ids", "a list of allowed tokens"},
    {"logits_processors", "logits processors"},
    {"return_tokens_as_token_ids", "ids in place of tokens in logprobs"},
    {"documents", "documents"},
}};

std::vector<LogitBias> read_logit_bias(const Field& field) {
  if (field.object().is_null()) return {};
  std::vector<LogitBias> biases;
  for (const auto& [key, bias] : field.value().as_object()) {
    TokenId token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc{} || end != key.data() + key.size()) {
      field.reject(fmt::format("must have token ids as keys, not {}", quote(key)));
    }
    if (bias.is_null()) continue;
    if (!bias.is_number()) {
      field.reject(fmt::format("must have numbers as values, not {}", bias.type_name()));
    }
    // Within a float's range, and still far outside the range that the engine takes.
    biases.push_back({token, static_cast<float>(std::clamp(bias.as_number(), -1e38, 1e38))});
  }
  return biases;
}

SamplingRequest read_sampling(const Field& body) {
  SamplingRequest sampling;
  sampling.temperature = body["temperature"].number();
  sampling.top_k = body["top_k"].integer();
  sampling.top_p = body["top_p"].number();
  sampling.min_p = body["min_p"].number();
  sampling.repetition_penalty = body["repetition_penalty"].number();
  sampling.presence_penalty = body["presence_penalty"].number();
  sampling.frequency_penalty = body["frequency_penalty"].number();
  sampling.seed = body["seed"].integer64();
  sampling.logit_bias = read_logit_bias(body["logit_bias"]);
  return sampling;
}

std::vector<std::string> read_stop(const Field& field) {
  if (field.value().is_string()) return {field.value().as_string()};
  if (field.present() && !field.value().is_array()) field.reject_type("a string or an array");
  std::vector<std::string> stop;
  for (const Field& item : field.items(max_list_entries)) stop.push_back(*item.string());
  return stop;
}

}  // namespace

void check_model(std::string_view name, const ModelInfo& model) {
  if (name.empty() || name == model.name) return;
  throw Error(404, "model_not_found",
              fmt::format("The model {} does not exist; this server has {}.", quote(name),
                          quote(model.name)),
              "model");
}

Request read_common_fields(const Field& body, const ModelInfo& model) {
  check_model(body["model"].string().value_or(""), model);
  for (const auto& [name, feature] : unsupported_fields) body[name].forbid(feature);
  Request request;
  request.sampling = read_sampling(body);
  request.add_special_tokens = body["add_special_tokens"].boolean();
  request.n = body["n"].integer().value_or(1);
  request.min_tokens = body["min_tokens"].integer().value_or(0);
  request.ignore_eos = body["ignore_eos"].boolean().value_or(false);
  request.stop = read_stop(body["stop"]);
  request.stop_token_ids = body["stop_token_ids"].token_ids();
  request.include_stop_str_in_output = body["include_stop_str_in_output"].boolean().value_or(false);
  request.skip_special_tokens = body["skip_special_tokens"].boolean().value_or(true);
  request.priority = body["priority"].integer().value_or(0);
  request.cache_salt = body["cache_salt"].string().value_or("");
  if (const auto best_of = read_positive(body["best_of"]); best_of && request.n > 0) {
    if (*best_of > request.n) body["best_of"].reject_unsupported("more candidates than n");
    if (*best_of < request.n) body["best_of"].reject("must not be less than n");
  }
  return request;
}

std::optional<int> read_positive(const Field& field) {
  const std::optional<int> count = field.integer();
  if (count && *count < 1) field.reject(fmt::format("must be at least 1, not {}", *count));
  return count;
}

void require_default_verbosity(const Field& verbosity) {
  if (verbosity.string().value_or("medium") != "medium") {
    verbosity.reject_unsupported("control of verbosity");
  }
}

}  // namespace troupe::api
