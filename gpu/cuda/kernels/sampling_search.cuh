#pragma once

// Searches in which a whole block takes part. Every thread gets the result.

#include "gpu/cuda/kernels/sampling_groups.cuh"

namespace troupe::cuda {

inline constexpr int most_pick_threads = 512;
inline constexpr int digit_bits = 8;
inline constexpr int digit_values = 1 << digit_bits;

/// A weight in units of 2^-40. Integers add up exactly, so a draw always lands on one entry, and on
/// one that has weight. The weights of 2^22 tokens fit.
using FixedMass = std::uint64_t;
inline constexpr float fixed_mass_one = 0x1p40F;

__device__ __forceinline__ FixedMass to_fixed_mass(float weight) {
  return static_cast<FixedMass>(weight * fixed_mass_one);
}

/// An entry among weights that are laid end to end, and how far into it a point lies, from 0 to 1.
struct Landing {
  int index;
  double share;
};

/// A value of a digit, with how many of the counted ranks have a lower value, and how many this.
struct DigitCount {
  int value;  // Negative when too few were counted.
  int below;
  int equal;
};

struct SearchMemory {
  std::uint64_t by_warp[most_pick_threads / warp_lanes];
  Landing landing;
  DigitCount digit;
  int histogram[digit_values];
  int gathered;
};

template <class Number>
__device__ __forceinline__ Number sum_through_lane(Number value) {
  for (int distance = 1; distance < warp_lanes; distance *= 2) {
    const Number lower = __shfl_up_sync(all_lanes, value, distance);
    if (lane_index() >= distance) value += lower;
  }
  return value;
}

struct MassSums {
  FixedMass before;  // Of the threads before this one.
  FixedMass total;
};

__device__ __forceinline__ MassSums sum_over_threads(FixedMass mass) {
  auto& shared = shared_memory<SearchMemory>();
  const FixedMass through = sum_through_lane(mass);
  if (lane_index() == warp_lanes - 1) shared.by_warp[warp_index()] = through;
  __syncthreads();
  MassSums sums{through - mass, 0};
  for (int warp = 0; warp < static_cast<int>(blockDim.x) / warp_lanes; ++warp) {
    if (warp < warp_index()) sums.before += shared.by_warp[warp];
    sums.total += shared.by_warp[warp];
  }
  __syncthreads();
  return sums;
}

__device__ __forceinline__ TokenRank find_best(const LogitRow& row) {
  auto& shared = shared_memory<SearchMemory>();
  const auto threads = static_cast<int>(blockDim.x);
  TokenRank best = widest_cut();
  for (auto group = static_cast<int>(threadIdx.x); group < row.groups; group += threads) {
    best = lower_rank(best, row.summaries[group].best);
  }
  best = lowest_rank(best, warp_lanes);
  if (lane_index() == 0) shared.by_warp[warp_index()] = best;
  __syncthreads();
  for (int warp = 0; warp < threads / warp_lanes; ++warp) {
    best = lower_rank(best, shared.by_warp[warp]);
  }
  __syncthreads();
  return best;
}

/// The weights `weigh(0)` to `weigh(count - 1)` laid end to end, a stretch to each thread.
struct WeightLine {
  int first;
  int end;
  FixedMass own;
  MassSums sums;
};

template <class Weigh>
__device__ __forceinline__ WeightLine lay_out(int count, Weigh weigh) {
  const auto threads = static_cast<int>(blockDim.x);
  const int length = (count + threads - 1) / threads;
  const int first = static_cast<int>(threadIdx.x) * length;
  const int end = min(first + length, count);
  FixedMass own = 0;
  for (int i = first; i < end; ++i) own += weigh(i);
  return {first, end, own, sum_over_threads(own)};
}

/// Where this share of the line's total, which is not zero, ends. Between two calls there is a
/// barrier, such as that of `lay_out`.
template <class Weigh>
__device__ __forceinline__ Landing land(const WeightLine& line, double share, Weigh weigh) {
  auto& shared = shared_memory<SearchMemory>();
  auto point = static_cast<FixedMass>(share * static_cast<double>(line.sums.total));
  if (point >= line.sums.total) point = line.sums.total - 1;
  if (point >= line.sums.before && point - line.sums.before < line.own) {
    point -= line.sums.before;
    int index = line.first;
    FixedMass weight = weigh(index);
    while (point >= weight && index + 1 < line.end) {
      point -= weight;
      weight = weigh(++index);
    }
    shared.landing = {index, static_cast<double>(point) / static_cast<double>(weight)};
  }
  __syncthreads();
  return shared.landing;
}

/// The digit of the `count`th lowest rank in the histogram. One warp calls it.
__device__ __forceinline__ void find_digit(int count) {
  constexpr int lane_values = digit_values / warp_lanes;
  auto& shared = shared_memory<SearchMemory>();
  const int first = lane_index() * lane_values;
  int own = 0;
  for (int i = 0; i < lane_values; ++i) own += shared.histogram[first + i];
  int below = sum_through_lane(own) - own;
  for (int value = first; value < first + lane_values; ++value) {
    const int equal = shared.histogram[value];
    if (below < count && count <= below + equal) shared.digit = {value, below, equal};
    below += equal;
  }
  if (lane_index() == warp_lanes - 1 && below < count) shared.digit = {-1, 0, 0};
}

/// Narrows a cut until it keeps at most `count` of the distinct ranks that `for_each(cut, visit)`
/// visits, by finding the last one's digits from the top. It ends at the first digit that suffices.
template <class ForEach>
__device__ __forceinline__ TokenRank narrow_cut(TokenRank cut, int count, ForEach for_each) {
  auto& shared = shared_memory<SearchMemory>();
  TokenRank prefix = 0;
  for (int shift = 64 - digit_bits; shift >= 0; shift -= digit_bits) {
    for (unsigned i = threadIdx.x; i < digit_values; i += blockDim.x) shared.histogram[i] = 0;
    __syncthreads();
    for_each(cut, [&](TokenRank rank) {
      if (rank >= prefix) atomicAdd(&shared.histogram[(rank >> shift) % digit_values], 1);
    });
    __syncthreads();
    if (warp_index() == 0) find_digit(count);
    __syncthreads();
    const DigitCount digit = shared.digit;
    if (digit.value < 0) break;
    prefix |= static_cast<TokenRank>(digit.value) << shift;
    cut = lower_rank(cut - 1, prefix | ((TokenRank{1} << shift) - 1)) + 1;
    count -= digit.below;
    if (digit.equal == count) break;
  }
  return cut;
}

/// Narrows a cut until it keeps at most `count` tokens.
__device__ __forceinline__ TokenRank keep_leaders(const LogitRow& row, TokenRank cut, int count) {
  // The best `count` groups hold at least as many tokens, so no other group needs to be read.
  if (count < row.groups) {
    cut = narrow_cut(cut, count, [&](TokenRank current, auto visit) {
      for (auto group = static_cast<int>(threadIdx.x); group < row.groups;
           group += static_cast<int>(blockDim.x)) {
        if (row.summaries[group].best < current) visit(row.summaries[group].best);
      }
    });
  }
  return narrow_cut(
      cut, count, [&](TokenRank current, auto visit) { for_each_kept_token(row, current, visit); });
}

}  // namespace troupe::cuda
