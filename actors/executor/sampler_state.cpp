#include "actors/executor/sampler_state.hpp"

#include <algorithm>

namespace troupe {

SamplerState::SamplerState(StartedSequence started) : spec_(std::move(started.sampling)) {
  const SamplingParams& params = spec_.params;
  penalised_ = params.repetition_penalty != 1 || params.presence_penalty != 0 ||
               params.frequency_penalty != 0;
  if (params.repetition_penalty != 1) {
    for (const TokenId token : started.prompt) seen(token);
  }
}

void SamplerState::add_pick_jobs(int first_output, std::span<const TokenId> guesses,
                                 Scratch& scratch, std::vector<SampleJob>& jobs) const {
  jobs.push_back(pick_job(first_output, generated_, seen_));
  for (int ahead = 1; ahead <= std::ssize(guesses); ++ahead) {
    std::span<const SeenToken> seen = jobs.back().seen;
    if (penalised_) {
      std::vector<SeenToken>& more = scratch.emplace_back(seen.begin(), seen.end());
      const TokenId guess = guesses[ahead - 1];
      const auto found = std::ranges::find(more, guess, &SeenToken::token);
      ++(found == more.end() ? more.emplace_back(SeenToken{guess}) : *found).output_count;
      seen = more;
    }
    jobs.push_back(pick_job(first_output + ahead, generated_ + ahead, seen));
  }
}

SampleJob SamplerState::pick_job(int output, int position, std::span<const SeenToken> seen) const {
  const std::span<const TokenId> stop_ids = spec_.stop_ids;
  return {.output = output,
          .params = spec_.params,
          .random = {spec_.seed, static_cast<std::uint32_t>(spec_.choice),
                     static_cast<std::uint32_t>(position)},
          .bias = spec_.bias,
          .seen = seen,
          .banned = position < spec_.min_tokens ? stop_ids : std::span<const TokenId>(),
          .top_logprobs = spec_.top_logprobs,
          .stop_ids = stop_ids};
}

SampleJob SamplerState::score_job(int output, TokenId given) const {
  return {.output = output, .given = given, .top_logprobs = spec_.top_logprobs.value_or(0)};
}

void SamplerState::accept(TokenId token) {
  if (penalised_) ++seen(token).output_count;
  ++generated_;
  last_token_ = token;
}

SeenToken& SamplerState::seen(TokenId token) {
  const auto [entry, is_new] = seen_index_.try_emplace(token, seen_.size());
  if (is_new) seen_.push_back({.token = token});
  return seen_[entry->second];
}

}  // namespace troupe
