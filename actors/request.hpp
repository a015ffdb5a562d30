#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "gpu/sampling/sample_job.hpp"
#include "metrics/clock.hpp"
#include "text/grammar/constraint.hpp"
#include "text/template/chat_template.hpp"
#include "text/token.hpp"

namespace troupe {

/// Raw text (special tokens are parsed), token ids, or messages for the chat template.
using Prompt = std::variant<std::string, std::vector<TokenId>, Conversation>;

/// An absent value takes the model's default, from its generation_config.json.
struct SamplingRequest {
  std::optional<double> temperature;
  std::optional<int> top_k;  // 0 and -1 keep all.
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<double> repetition_penalty;
  std::optional<double> presence_penalty;
  std::optional<double> frequency_penalty;
  std::optional<std::int64_t> seed;
  std::vector<LogitBias> logit_bias;
};

/// What to generate. The engine checks every range, and refuses by the field's name here.
struct Request {
  std::string id;  // Names it in the log and in `Engine::find_record`.
  Prompt prompt;
  std::vector<Prompt> more_prompts;  // Each prompt has `n` choices, numbered on through the list.
  std::optional<bool> add_special_tokens;  // By default, for raw text only.
  SamplingRequest sampling;
  std::shared_ptr<const grammar::Constraint> constraint;  // What every choice must look like.
  /// When set, it gives `constraint` from the first prompt's tokens, before any compiling: what may
  /// come first depends on whether the template has opened or closed the model's reasoning.
  std::function<std::shared_ptr<const grammar::Constraint>(std::span<const TokenId>)>
      constraint_after;
  int n = 1;
  std::optional<int> max_tokens;  // By default, the rest of the context. 0 only reads the prompt.
  int min_tokens = 0;
  bool ignore_eos = false;
  std::vector<std::string> stop;
  std::vector<TokenId> stop_token_ids;
  bool include_stop_str_in_output = false;
  bool skip_special_tokens = true;
  std::vector<TokenId> kept_special_tokens;  // In the text all the same: markup to be parsed.
  std::optional<int> top_logprobs;  // When set, tokens carry logprobs, with this many alternatives.
  bool score_prompt = false;        // With `top_logprobs`: the prompt's tokens carry them too.
  int priority = 0;                 // Lower goes first.
  std::string cache_salt;
  bool paced = false;                    // Generation waits for `RequestHandle::acknowledge`.
  std::optional<TimePoint> received_at;  // By default, when it is submitted.
  Duration held_for{};  // After that, how long the caller kept it waiting behind other requests.

  int choice_count() const { return n * (1 + static_cast<int>(more_prompts.size())); }
};

}  // namespace troupe
