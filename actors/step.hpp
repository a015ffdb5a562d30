#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "gpu/backend.hpp"
#include "metrics/clock.hpp"

// What the scheduler and the executor tell each other: plain values, with no text and no
// references into either.

namespace troupe {

using SequenceId = std::uint64_t;

/// How a sequence's tokens are picked.
struct SamplingSpec {
  SamplingParams params;
  std::uint64_t seed = 0;
  int choice = 0;
  std::vector<LogitBias> bias;
  std::vector<TokenId> stop_ids;  // Each ends the sequence; banned for the first `min_tokens`.
  int min_tokens = 0;
  std::optional<int> top_logprobs;
};

/// Comes with a sequence's first row. Its sampler then lives through preemptions until it ends.
struct StartedSequence {
  SequenceId id = 0;
  SamplingSpec sampling;
  std::vector<TokenId> prompt;
};

struct PlanRow {
  SequenceId id = 0;
  int first_position = 0;
  /// Empty when the row's one token is the sequence's previous sample, which is still in flight.
  std::vector<TokenId> tokens;
  int draft_count = 0;  // The last this many tokens are guesses to verify.
  std::vector<PageId> pages;
  int output_count = 0;         // The last this many tokens give an output.
  std::vector<TokenId> scored;  // Prompt tokens that the first outputs score.
  bool samples = false;         // The last output picks a token.

  int size() const { return tokens.empty() ? 1 : static_cast<int>(tokens.size()); }
};

struct StepPlan {
  std::vector<SequenceId> ended;
  std::vector<StartedSequence> started;
  std::vector<PlanRow> rows;
};

struct RowResult {
  int rejected_drafts = 0;           // The row's last this many positions do not count as computed.
  std::vector<SampledToken> tokens;  // Accepted drafts, then the sample, then forced tokens.
  int forced_count = 0;
  std::vector<TokenId> drafts;  // Guesses at what follows `tokens`.
  std::vector<SampledToken> prompt_scores;
  bool failed = false;  // No token could be picked.
};

struct StepResult {
  std::vector<RowResult> rows;  // One for each of the plan's, in its order.
  TimePoint started_at;
  TimePoint finished_at;
};

}  // namespace troupe
