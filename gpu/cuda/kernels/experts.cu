#include "gpu/cuda/kernels/experts.hpp"

#include "gpu/cuda/kernels/common.cuh"

namespace troupe::cuda {
namespace {

constexpr int lane_experts = max_device_experts / warp_lanes;
constexpr int mix_threads = 256;

/// Larger for the better expert, and different for each, whatever the scores: even NaN has a place.
__device__ __forceinline__ unsigned long long expert_rank(float score, int expert) {
  const std::uint32_t bits = score == 0 ? 0 : __float_as_uint(score);
  const unsigned long long ordered = bits >> 31 != 0 ? ~bits : bits | 0x80000000;
  return ordered << 32 | static_cast<unsigned>(max_device_experts - expert);
}

__global__ void __launch_bounds__(warp_lanes) choose_experts(Routing args) {
  const int token = static_cast<int>(blockIdx.x);
  float* row = args.scores + std::int64_t{token} * args.experts;
  float scores[lane_experts];
  unsigned long long ranks[lane_experts];
#pragma unroll
  for (int i = 0; i < lane_experts; ++i) {
    const int expert = i * warp_lanes + lane_index();
    scores[i] = expert < args.experts ? row[expert] : 0;
    ranks[i] = expert < args.experts ? expert_rank(scores[i], expert) : 0;
  }

  unsigned long long last = ~0ULL;
  float peak = 0;
#pragma unroll 1
  for (int place = 0; place < args.used; ++place) {
    unsigned long long best = 0;
#pragma unroll
    for (const unsigned long long rank : ranks) best = rank < last && rank > best ? rank : best;
    for (int distance = warp_lanes / 2; distance > 0; distance /= 2) {
      const unsigned long long other = __shfl_xor_sync(all_lanes, best, distance);
      best = other > best ? other : best;
    }
    last = best;
    const int expert = max_device_experts - static_cast<int>(best & 0xffff);
    if (place == 0) peak = row[expert];
    if (lane_index() != 0) continue;
    args.chosen[token * args.used + place] = expert;
    if (args.tokens == 1) {
      args.choices[place] = place;
      args.tasks[place] = {expert, place, 1};
    }
  }

  float total = 0;
#pragma unroll
  for (int i = 0; i < lane_experts; ++i) {
    scores[i] = __expf(scores[i] - peak);
    if (ranks[i] >= (args.is_renormalized ? last : 1)) total += scores[i];
  }
  total = warp_sum(total);
  __syncwarp();  // Every lane has read the peak.
#pragma unroll
  for (int i = 0; i < lane_experts; ++i) {
    if (ranks[i] != 0) row[i * warp_lanes + lane_index()] = __fdividef(scores[i], total);
  }
}

struct GroupingMemory {
  int counts[max_device_experts];
  int next_places[max_device_experts];
  int warp_totals[2][max_device_experts / warp_lanes];
};

/// The sum over the block's earlier threads. `total` becomes that over all.
__device__ __forceinline__ int sum_before(int value, int* warp_totals, int& total) {
  int through = value;
  for (int distance = 1; distance < warp_lanes; distance *= 2) {
    const int earlier = __shfl_up_sync(all_lanes, through, distance);
    if (lane_index() >= distance) through += earlier;
  }
  if (lane_index() == warp_lanes - 1) warp_totals[warp_index()] = through;
  __syncthreads();
  total = 0;
  for (int warp = 0; warp < max_device_experts / warp_lanes; ++warp) {
    if (warp == warp_index()) through += total;
    total += warp_totals[warp];
  }
  return through - value;
}

/// A thread for each expert. The order of an expert's choices varies, but no result depends on it.
__global__ void __launch_bounds__(max_device_experts) group_choices(Routing args) {
  auto& shared = shared_memory<GroupingMemory>();
  const int expert = static_cast<int>(threadIdx.x);
  const int choices = args.tokens * args.used;
  shared.counts[expert] = 0;
  __syncthreads();
  for (int i = expert; i < choices; i += max_device_experts) {
    atomicAdd(&shared.counts[args.chosen[i]], 1);
  }
  __syncthreads();

  const int count = shared.counts[expert];
  const int tasks = (count + args.task_tokens - 1) / args.task_tokens;
  int total = 0;
  const int first = sum_before(count, shared.warp_totals[0], total);
  const int first_task = sum_before(tasks, shared.warp_totals[1], total);
  for (int i = 0; i < tasks; ++i) {
    const int done = i * args.task_tokens;
    args.tasks[first_task + i] = {expert, first + done, min(args.task_tokens, count - done)};
  }
  for (int i = total + expert; i < args.task_count; i += max_device_experts) args.tasks[i] = {};
  shared.next_places[expert] = first;
  __syncthreads();
  for (int i = expert; i < choices; i += max_device_experts) {
    args.choices[atomicAdd(&shared.next_places[args.chosen[i]], 1)] = i;
  }
}

__global__ void __launch_bounds__(mix_threads) mix_results(MixArgs args) {
  const Routing& routing = args.routing;
  const std::int64_t token = blockIdx.x;
  const int column = static_cast<int>(blockIdx.y * mix_threads + threadIdx.x);
  if (column >= args.sum.width) return;
  float mixed = 0;
#pragma unroll 4
  for (int place = 0; place < routing.used; ++place) {
    const std::int64_t choice = token * routing.used + place;
    mixed += routing.scores[token * routing.experts + routing.chosen[choice]] *
             args.results[choice * args.sum.width + column];
  }
  static_cast<float*>(args.sum.data)[token * args.sum.width + column] += mixed;
}

}  // namespace

Kernel<Routing> choose_experts_kernel() {
  return describe(choose_experts, warp_lanes);
}

Kernel<Routing> group_choices_kernel() {
  return describe(group_choices, max_device_experts, sizeof(GroupingMemory));
}

Kernel<MixArgs> mix_results_kernel() {
  return describe(mix_results, mix_threads);
}

}  // namespace troupe::cuda
