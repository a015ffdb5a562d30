#pragma once

// How the sampling kernels read a row of logits. A team of 8 lanes holds a group of 128 tokens, so
// a lane has four loads in flight, and a warp sums four groups with three shuffles.

#include "gpu/cuda/kernels/common.cuh"
#include "gpu/cuda/kernels/sampling.hpp"

namespace troupe::cuda {

inline constexpr int team_lanes = 8;
inline constexpr int team_lane_tokens = survey_group_tokens / team_lanes;

/// Falls as the logit rises. Both zeros give the same.
__device__ __forceinline__ std::uint32_t order_of(float logit) {
  const std::uint32_t bits = __float_as_uint(logit);
  return bits > 0x80000000 ? bits : ~bits & 0x7fffffff;
}

__device__ __forceinline__ TokenRank rank_of(float logit, TokenId token) {
  return TokenRank{order_of(logit)} << 32 | static_cast<std::uint32_t>(token);
}

__device__ __forceinline__ TokenId token_of(TokenRank rank) {
  return static_cast<TokenId>(rank & 0x7fffffff);
}

__device__ __forceinline__ float logit_of(TokenRank rank) {
  const auto order = static_cast<std::uint32_t>(rank >> 32);
  return __uint_as_float(order > 0x80000000 ? order : ~order & 0x7fffffff);
}

/// A cut keeps the tokens of lower rank. This one keeps all that are not banned.
__device__ __forceinline__ TokenRank widest_cut() {
  return rank_of(-FLT_MAX, sampling::past_all_ids);
}

__device__ __forceinline__ TokenRank lower_rank(TokenRank one, TokenRank other) {
  return one < other ? one : other;
}

/// Over each `lanes` neighbouring lanes.
__device__ __forceinline__ TokenRank lowest_rank(TokenRank rank, int lanes) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    rank = lower_rank(rank, __shfl_xor_sync(all_lanes, rank, distance));
  }
  return rank;
}

/// Tokens that are masked, or past the end, read as banned.
struct LogitRow {
  const float* logits;
  const std::uint64_t* allowed;
  GroupSummary* summaries;
  int size;
  int groups;
};

__device__ __forceinline__ float load_logit(const float* logits, int size, int token) {
  return token < size ? logits[token] : sampling::banned_logit;
}

/// A vocabulary may be odd, and then most rows are not.
__device__ __forceinline__ bool is_aligned_row(const float* logits) {
  return reinterpret_cast<std::uintptr_t>(logits) % sizeof(float4) == 0;
}

/// From the lowest bit: whether the mask allows `first` and the rest of its word.
__device__ __forceinline__ unsigned allowed_bits(const LogitRow& row, int first) {
  if (row.allowed == nullptr || first >= row.size) return ~0U;
  return static_cast<unsigned>(row.allowed[first / 64] >> first % 64);
}

/// A lane's part of a group.
struct GroupPart {
  int first;
  float logits[team_lane_tokens];

  __device__ __forceinline__ TokenId token(int i) const {
    return first + i / 4 * (4 * team_lanes) + i % 4;
  }
};

/// The group may be past the end.
__device__ __forceinline__ GroupPart load_group(const LogitRow& row, int group) {
  GroupPart part;
  part.first = group * survey_group_tokens + lane_index() % team_lanes * 4;
  if ((group + 1) * survey_group_tokens <= row.size && is_aligned_row(row.logits)) {
#pragma unroll
    for (int i = 0; i < team_lane_tokens; i += 4) {
      const float4 four = *reinterpret_cast<const float4*>(row.logits + part.token(i));
      part.logits[i] = four.x;
      part.logits[i + 1] = four.y;
      part.logits[i + 2] = four.z;
      part.logits[i + 3] = four.w;
    }
  } else {
#pragma unroll
    for (int i = 0; i < team_lane_tokens; ++i) {
      part.logits[i] = load_logit(row.logits, row.size, part.token(i));
    }
  }
  if (row.allowed == nullptr) return part;
#pragma unroll
  for (int i = 0; i < team_lane_tokens; ++i) {
    const unsigned bits = allowed_bits(row, part.token(i / 4 * 4));
    if ((bits >> i % 4 & 1) == 0) part.logits[i] = sampling::banned_logit;
  }
  return part;
}

__device__ __forceinline__ TokenRank group_best(const GroupPart& part) {
  std::uint32_t best_order = order_of(part.logits[0]);
  TokenId best_token = part.token(0);
#pragma unroll
  for (int i = 1; i < team_lane_tokens; ++i) {
    const std::uint32_t order = order_of(part.logits[i]);
    if (order < best_order) {
      best_order = order;
      best_token = part.token(i);
    }
  }
  return lowest_rank(TokenRank{best_order} << 32 | static_cast<std::uint32_t>(best_token),
                     team_lanes);
}

__device__ __forceinline__ float weight_of(float logit, float peak, float scale) {
  return __expf((logit - peak) * scale);
}

/// Meaningless for a group whose tokens are all banned.
__device__ __forceinline__ float group_mass(const GroupPart& part, TokenRank best, float scale) {
  float mass = 0;
#pragma unroll
  for (int i = 0; i < team_lane_tokens; ++i) {
    mass += weight_of(part.logits[i], logit_of(best), scale);
  }
  for (int distance = team_lanes / 2; distance > 0; distance /= 2) {
    mass += __shfl_xor_sync(all_lanes, mass, distance);
  }
  return mass;
}

/// Shares out among the block's teams the groups of which the cut keeps something. Whole warps call
/// `visit(group, part)`; a team without work gets the group after the last.
template <class Visit>
__device__ __forceinline__ void for_each_kept_group(const LogitRow& row, TokenRank cut,
                                                    Visit visit) {
  for (int first = warp_index() * warp_lanes; first < row.groups;
       first += static_cast<int>(blockDim.x)) {
    const int checked = first + lane_index();
    unsigned kept =
        __ballot_sync(all_lanes, checked < row.groups && row.summaries[checked].best < cut);
    while (kept != 0) {
      int group = row.groups;
      for (int team = 0; team < warp_lanes / team_lanes && kept != 0; ++team, kept &= kept - 1) {
        if (team == lane_index() / team_lanes) group = first + __ffs(static_cast<int>(kept)) - 1;
      }
      visit(group, load_group(row, group));
    }
  }
}

/// Calls `visit(rank)` in some thread of the block for each token that the cut keeps.
template <class Visit>
__device__ __forceinline__ void for_each_kept_token(const LogitRow& row, TokenRank cut,
                                                    Visit visit) {
  for_each_kept_group(row, cut, [&](int, const GroupPart& part) {
#pragma unroll
    for (int i = 0; i < team_lane_tokens; ++i) {
      const TokenRank rank = rank_of(part.logits[i], part.token(i));
      if (rank < cut) visit(rank);
    }
  });
}

}  // namespace troupe::cuda
