#include "gpu/cuda/kernels/sampling.hpp"

#include "gpu/cuda/kernels/sampling_search.cuh"

namespace troupe::cuda {
namespace {

constexpr int copy_rows_threads = copy_block_tokens / 4;
constexpr int edit_rows_threads = 1024;
constexpr int survey_threads = survey_block_groups * team_lanes;

__global__ void __launch_bounds__(copy_rows_threads) copy_logit_rows(RowEditArgs args) {
  const RowEdit& edit = args.edits[blockIdx.y];
  const auto first = static_cast<int>(blockIdx.x * copy_block_tokens + threadIdx.x * 4);
  const float* const from = edit.from;
  float* const to = edit.to;
  if (first + 4 <= args.vocab_size && is_aligned_row(from)) {
    *reinterpret_cast<float4*>(to + first) = *reinterpret_cast<const float4*>(from + first);
  } else if (first < args.vocab_size) {
    const auto load = [&](int i) { return load_logit(from, args.vocab_size, first + i); };
    *reinterpret_cast<float4*>(to + first) = make_float4(load(0), load(1), load(2), load(3));
  }
}

__global__ void __launch_bounds__(edit_rows_threads) edit_logit_rows(RowEditArgs args) {
  const RowEdit edit = args.edits[blockIdx.x];
  const auto thread = static_cast<int>(threadIdx.x);
  for (int i = thread; i < edit.bias_count; i += edit_rows_threads) {
    // The thread of a token's first entry applies all of them, in order.
    const TokenId token = edit.bias[i].token;
    if (i > 0 && edit.bias[i - 1].token == token) continue;
    float logit = edit.to[token];
    for (int j = i; j < edit.bias_count && edit.bias[j].token == token; ++j) {
      logit = sampling::add_bias(logit, edit.bias[j].bias);
    }
    edit.to[token] = logit;
  }
  __syncthreads();
  for (int i = thread; i < edit.seen_count; i += edit_rows_threads) {
    const SeenToken seen = edit.seen[i];
    edit.to[seen.token] = sampling::penalize(edit.to[seen.token], seen.output_count, edit.params);
  }
  __syncthreads();
  for (int i = thread; i < edit.banned_count; i += edit_rows_threads) {
    edit.to[edit.banned[i]] = sampling::banned_logit;
  }
}

__device__ __forceinline__ LogitRow raw_row(const PickArgs& args, unsigned plan) {
  return {args.plans[plan].raw, nullptr, args.summaries + std::int64_t{plan} * 2 * args.groups,
          args.vocab_size, args.groups};
}

__device__ __forceinline__ LogitRow adjusted_row(const PickArgs& args, unsigned plan) {
  return {args.plans[plan].edited, args.plans[plan].allowed,
          raw_row(args, plan).summaries + args.groups, args.vocab_size, args.groups};
}

__device__ __forceinline__ bool holds_broken_logit(const GroupPart& part, int size) {
  bool is_broken = false;
#pragma unroll
  for (int i = 0; i < team_lane_tokens; ++i) {
    is_broken |= part.token(i) < size && !(fabsf(part.logits[i]) <= FLT_MAX);
  }
  return is_broken;
}

__global__ void __launch_bounds__(survey_threads) survey_logits(PickArgs args) {
  const PickPlan& plan = args.plans[blockIdx.y];
  const LogitRow raw = raw_row(args, blockIdx.y);
  const LogitRow adjusted = adjusted_row(args, blockIdx.y);
  const float scale = plan.tempering.scale;
  const auto group = static_cast<int>(blockIdx.x * survey_block_groups + threadIdx.x / team_lanes);
  const bool writes = group < args.groups && lane_index() % team_lanes == 0;

  GroupPart part = load_group(raw, group);
  GroupSummary summary;
  summary.best = group_best(part);
  summary.mass = group_mass(part, summary.best, 1);
  summary.is_broken = __any_sync(all_lanes, holds_broken_logit(part, raw.size));
  if (writes) raw.summaries[group] = summary;
  if (plan.given >= 0) return;

  const bool differs = adjusted.logits != raw.logits || adjusted.allowed != nullptr;
  if (differs) {
    part = load_group(adjusted, group);
    summary.best = group_best(part);
  }
  if (!plan.is_greedy && (differs || scale != 1)) {
    summary.mass = group_mass(part, summary.best, scale);
  }
  if (writes) adjusted.summaries[group] = summary;
}

/// Gives a token that the cut keeps the weight exp((logit - peak) * scale), and others none.
struct RowWeighting {
  float peak;
  float scale;
  TokenRank cut;
};

/// Brings the masses of the groups up to date with a narrower cut.
__device__ __forceinline__ void weigh_groups_again(const LogitRow& row,
                                                   const RowWeighting& weighting) {
  for_each_kept_group(row, weighting.cut, [&](int group, GroupPart part) {
#pragma unroll
    for (int i = 0; i < team_lane_tokens; ++i) {
      if (rank_of(part.logits[i], part.token(i)) >= weighting.cut) {
        part.logits[i] = sampling::banned_logit;
      }
    }
    const bool exists = group < row.groups;
    const TokenRank best = exists ? row.summaries[group].best : widest_cut();
    const float mass = group_mass(part, best, weighting.scale);
    if (exists && lane_index() % team_lanes == 0) row.summaries[group].mass = mass;
  });
  __syncthreads();
}

__device__ __forceinline__ FixedMass weigh_group(const LogitRow& row, const RowWeighting& weighting,
                                                 int group) {
  const GroupSummary summary = row.summaries[group];
  if (summary.best >= weighting.cut) return 0;
  return to_fixed_mass(summary.mass *
                       weight_of(logit_of(summary.best), weighting.peak, weighting.scale));
}

__device__ __forceinline__ WeightLine lay_out_groups(const LogitRow& row,
                                                     const RowWeighting& weighting) {
  return lay_out(row.groups, [&](int group) { return weigh_group(row, weighting, group); });
}

/// The token at this share of the kept tokens' weights, laid end to end by id.
__device__ __forceinline__ TokenId draw_token(const LogitRow& row, const RowWeighting& weighting,
                                              const WeightLine& groups, double share) {
  const Landing landing =
      land(groups, share, [&](int group) { return weigh_group(row, weighting, group); });
  const int first = landing.index * survey_group_tokens;
  // Measured against the group's own best token, the weights cannot all round to zero.
  const float peak = logit_of(row.summaries[landing.index].best);
  const auto weigh_token = [&](int place) -> FixedMass {
    const TokenId token = first + place;
    const float logit = load_logit(row.logits, row.size, token);
    if ((allowed_bits(row, token) & 1) == 0 || rank_of(logit, token) >= weighting.cut) return 0;
    return to_fixed_mass(weight_of(logit, peak, weighting.scale));
  };
  return first + land(lay_out(survey_group_tokens, weigh_token), landing.share, weigh_token).index;
}

/// Negative when nothing is allowed.
__device__ __forceinline__ TokenId choose_token(const LogitRow& row, const PickPlan& plan) {
  const TokenRank best = find_best(row);
  if (best == widest_cut()) return -1;
  if (plan.is_greedy) return token_of(best);

  const float peak = logit_of(best);
  const float lowest = sampling::to_finite_float(peak + plan.tempering.reach);
  RowWeighting weighting{peak, plan.tempering.scale, rank_of(lowest, sampling::past_all_ids)};
  if (plan.top_k > 0) weighting.cut = keep_leaders(row, weighting.cut, plan.top_k);
  if (plan.top_k > 0 || plan.has_min_p) weigh_groups_again(row, weighting);

  // Top-p by rejection, draw for draw as in gpu/sampling/sampler.cpp.
  WeightLine groups = lay_out_groups(row, weighting);
  const double bound = plan.top_p * static_cast<double>(groups.sums.total);
  for (std::uint64_t round = 0;; ++round) {
    const TokenId token = draw_token(row, weighting, groups, sampling::uniform(plan.random, round));
    if (plan.top_p >= 1 || token == token_of(best)) return token;
    weighting.cut = rank_of(row.logits[token], token);
    weigh_groups_again(row, weighting);
    groups = lay_out_groups(row, weighting);
    if (static_cast<double>(groups.sums.total) < bound) return token;
  }
}

__device__ __forceinline__ void gather_leaders(const LogitRow& row, int count, TokenLogit* out) {
  int& gathered = shared_memory<SearchMemory>().gathered;
  if (threadIdx.x == 0) gathered = 0;  // The search has barriers.
  for_each_kept_token(row, keep_leaders(row, widest_cut(), count), [&](TokenRank rank) {
    out[atomicAdd(&gathered, 1)] = {token_of(rank), logit_of(rank)};
  });
}

__device__ __forceinline__ bool is_broken_row(const LogitRow& row) {
  int is_broken = 0;
  for (auto group = static_cast<int>(threadIdx.x); group < row.groups;
       group += static_cast<int>(blockDim.x)) {
    is_broken |= row.summaries[group].is_broken;
  }
  return __syncthreads_or(is_broken) != 0;
}

// Left to itself, ptxas would spill registers to fit two blocks on a processor.
__global__ void __launch_bounds__(most_pick_threads, 1) pick_token(PickArgs args) {
  const PickPlan& plan = args.plans[blockIdx.x];
  const LogitRow raw = raw_row(args, blockIdx.x);
  PickOutcome outcome{.token = -1};
  if (!is_broken_row(raw)) {
    outcome.token =
        plan.given >= 0 ? plan.given : choose_token(adjusted_row(args, blockIdx.x), plan);
  }
  if (outcome.token >= 0) {
    outcome.logit = raw.logits[outcome.token];
    outcome.peak = logit_of(find_best(raw));
    const FixedMass mass = lay_out_groups(raw, {outcome.peak, 1, widest_cut()}).sums.total;
    outcome.mass = static_cast<float>(mass) / fixed_mass_one;
    if (plan.alternatives > 0) {
      gather_leaders(raw, plan.alternatives, args.alternatives + plan.first_alternative);
    }
  }
  if (threadIdx.x == 0) {
    args.outcomes[plan.number] = outcome;
    args.picks[plan.number] = max(outcome.token, 0);
  }
}

}  // namespace

Kernel<RowEditArgs> copy_rows_kernel() {
  return describe(copy_logit_rows, copy_rows_threads);
}

Kernel<RowEditArgs> edit_rows_kernel() {
  return describe(edit_logit_rows, edit_rows_threads);
}

Kernel<PickArgs> survey_kernel() {
  return describe(survey_logits, survey_threads);
}

Kernel<PickArgs> pick_kernel(int groups) {
  int threads = 2 * warp_lanes;
  while (threads < groups && threads < most_pick_threads) threads *= 2;
  return describe(pick_token, threads, sizeof(SearchMemory));
}

}  // namespace troupe::cuda
