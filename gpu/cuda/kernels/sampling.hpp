#pragma once

// Sampling takes two launches. `survey` sums up every row group by group on the whole device, and
// `pick`, one block a job, then looks at one summary a group and inside the few groups that matter.
// Jobs with bias, penalties or bans first get a working row from `copy_rows` and `edit_rows`.

#include <cstdint>

#include "gpu/cuda/kernel.hpp"
#include "gpu/sampling/rules.hpp"

namespace troupe::cuda {

inline constexpr int survey_group_tokens = 128;
inline constexpr int survey_block_groups = 16;
inline constexpr int copy_block_tokens = 1024;

/// A token's place in the order: the higher logit has the lower rank, then the lower id.
using TokenRank = std::uint64_t;

struct alignas(16) GroupSummary {
  TokenRank best = 0;
  float mass = 0;     // With the best token weighing 1.
  int is_broken = 0;  // Some logit of the row, in this group or near it, is not finite.
};

struct RowEdit {
  const float* from = nullptr;
  float* to = nullptr;              // Aligned to 16 bytes, with room for a multiple of 4 logits.
  const LogitBias* bias = nullptr;  // The entries of one token are neighbours.
  const SeenToken* seen = nullptr;
  const TokenId* banned = nullptr;
  int bias_count = 0;
  int seen_count = 0;
  int banned_count = 0;
  SamplingParams params;
};

struct RowEditArgs {
  const RowEdit* edits = nullptr;
  int vocab_size = 0;
};

struct PickPlan {
  const float* raw = nullptr;
  const float* edited = nullptr;           // `raw` if there was nothing to edit.
  const std::uint64_t* allowed = nullptr;  // Null allows all.
  RandomKey random;
  sampling::Tempering tempering;
  double top_p = 1;
  int top_k = 0;  // 0 keeps all.
  bool has_min_p = false;
  bool is_greedy = false;
  TokenId given = -1;
  int number = 0;
  int first_alternative = 0;
  int alternatives = 0;
};

/// A token's logprob is logit - peak - log(mass), all of the raw row.
struct PickOutcome {
  TokenId token = 0;  // Negative when the job failed.
  float logit = 0;
  float peak = 0;
  float mass = 0;
};

struct TokenLogit {
  TokenId token = 0;
  float logit = 0;
};

struct PickArgs {
  const PickPlan* plans = nullptr;
  GroupSummary* summaries = nullptr;  // [plans][raw, adjusted][groups]
  TokenId* picks = nullptr;
  PickOutcome* outcomes = nullptr;
  TokenLogit* alternatives = nullptr;  // A job's are in no particular order.
  int vocab_size = 0;
  int groups = 0;
};

/// The grid is (pieces of `copy_block_tokens`, edits).
Kernel<RowEditArgs> copy_rows_kernel();
/// A block an edit.
Kernel<RowEditArgs> edit_rows_kernel();
/// The grid is (pieces of `survey_block_groups`, plans).
Kernel<PickArgs> survey_kernel();
/// A block a plan.
Kernel<PickArgs> pick_kernel(int groups);

}  // namespace troupe::cuda
