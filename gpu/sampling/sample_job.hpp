#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "text/token.hpp"

namespace troupe {

struct SamplingParams {
  double temperature = 1;  // 0 is greedy.
  int top_k = 0;           // 0 keeps all.
  double top_p = 1;
  double min_p = 0;
  double repetition_penalty = 1;  // On tokens of the prompt and the output.
  double presence_penalty = 0;    // On tokens of the output.
  double frequency_penalty = 0;   // On tokens of the output.
};

struct LogitBias {
  TokenId token = 0;
  float bias = 0;
};

/// A token that the prompt or the output holds.
struct SeenToken {
  TokenId token = 0;
  int output_count = 0;
};

/// All that a draw depends on, so that load cannot change it.
struct RandomKey {
  std::uint64_t seed = 0;
  std::uint32_t choice = 0;
  std::uint32_t position = 0;  // In the output.
};

/// Token t is in the set when bit t % 64 of word t / 64 is set. It covers the whole vocabulary.
using TokenMask = std::span<const std::uint64_t>;

inline bool allows(TokenMask mask, TokenId token) {
  return (mask[token / 64] >> token % 64 & 1) != 0;
}

/// One token to pick or to score. Every id is inside the vocabulary.
/// In order: bias, penalties, bans, the mask, temperature, min-p, top-k, top-p, as in vLLM.
struct SampleJob {
  int output = 0;                // Which of the last forward pass's outputs.
  std::optional<TokenId> given;  // Score this token instead of picking one.
  SamplingParams params;
  RandomKey random;
  std::span<const LogitBias> bias;
  std::span<const SeenToken> seen;  // Distinct; empty when no penalty is set.
  std::span<const TokenId> banned;
  TokenMask allowed;                // Empty allows all.
  std::optional<int> top_logprobs;  // When set, logprobs are wanted, with this many alternatives.
  /// The logprob of one of these is reported even unasked, unless few tokens are allowed.
  std::span<const TokenId> stop_ids;
};

struct TokenLogprob {
  TokenId token = 0;
  float logprob = 0;

  bool operator==(const TokenLogprob&) const = default;
};

struct SampledToken {
  TokenId token = 0;
  std::optional<float> logprob;   // The raw model's, before bias, penalties, mask and temperature.
  std::vector<TokenLogprob> top;  // Likeliest first; ties by id.
  bool forced = false;            // A grammar wrote it, and nothing was picked.

  bool operator==(const SampledToken&) const = default;
};

/// Empty when the logits held NaN or infinity, or no token was allowed.
using SampleResult = std::optional<SampledToken>;

}  // namespace troupe
