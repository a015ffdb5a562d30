// Normalises and rotates queries and keys in place, and writes keys and values to the cache.

#include "gpu/cuda/kernels/common.cuh"
#include "gpu/cuda/kernels/kv_store.hpp"

namespace troupe::cuda {
namespace {

constexpr int store_threads = 128;
constexpr int lane_pairs = chunk_values / 2;

/// A lane's share of a head. The two values of a pair turn together.
struct Pairs {
  float x[lane_pairs];
  float y[lane_pairs];
};

/// Which pairs a lane holds. Those past the rotated part are neighbours.
struct PairPlace {
  int first;
  int split_pairs;  // So many of a head's pairs have one value in each half of the rotated part.
  bool is_aligned;

  __device__ __forceinline__ bool is_split(int i) const { return first + i < split_pairs; }
  __device__ __forceinline__ int x(int i) const { return (first + i) * (is_split(i) ? 1 : 2); }
  __device__ __forceinline__ int y(int i) const { return x(i) + (is_split(i) ? split_pairs : 1); }
  /// When aligned, the lane's values are four from x(0) and four from here.
  __device__ __forceinline__ int second_four() const { return is_split(0) ? y(0) : x(2); }
};

/// Zeros from `size` on.
__device__ __forceinline__ Pairs load_pairs(const float* head, int size, const PairPlace& place) {
  Pairs pairs{};
  if (!place.is_aligned) {
#pragma unroll
    for (int i = 0; i < lane_pairs; ++i) {
      if (place.y(i) >= size) continue;
      pairs.x[i] = head[place.x(i)];
      pairs.y[i] = head[place.y(i)];
    }
  } else if (place.x(0) < size) {
    const float4 a = *reinterpret_cast<const float4*>(head + place.x(0));
    const float4 b = *reinterpret_cast<const float4*>(head + place.second_four());
    pairs = place.is_split(0) ? Pairs{{a.x, a.y, a.z, a.w}, {b.x, b.y, b.z, b.w}}
                              : Pairs{{a.x, a.z, b.x, b.z}, {a.y, a.w, b.y, b.w}};
  }
  return pairs;
}

/// Writes the values before `size`.
__device__ __forceinline__ void store_pairs(const Pairs& pairs, const PairPlace& place, int size,
                                            const Values& head) {
  const auto& x = pairs.x;
  const auto& y = pairs.y;
  if (!place.is_aligned) {
#pragma unroll
    for (int i = 0; i < lane_pairs; ++i) {
      if (place.y(i) >= size) continue;
      store_one(head, place.x(i), x[i]);
      store_one(head, place.y(i), y[i]);
    }
  } else if (place.is_split(0)) {
    store_four(head, place.x(0), make_float4(x[0], x[1], x[2], x[3]));
    store_four(head, place.second_four(), make_float4(y[0], y[1], y[2], y[3]));
  } else if (place.x(0) < size) {
    store_four(head, place.x(0), make_float4(x[0], y[0], x[1], y[1]));
    store_four(head, place.second_four(), make_float4(x[2], y[2], x[3], y[3]));
  }
}

__device__ __forceinline__ float sum_over_head(float value, int head_lanes) {
  for (int distance = head_lanes / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(all_lanes, value, distance);
  }
  return value;
}

__device__ __forceinline__ void normalize_head(const KvStoreArgs& args, bool is_key,
                                               const PairPlace& place, Pairs& pairs) {
  const int size = args.cache.head_dim;
  const Pairs weights = load_pairs(is_key ? args.key_weight : args.query_weight, size, place);
  float squares = 0;
#pragma unroll
  for (int i = 0; i < lane_pairs; ++i) squares += pairs.x[i] * pairs.x[i] + pairs.y[i] * pairs.y[i];
  const float mean = __fdividef(sum_over_head(squares, args.head_lanes), static_cast<float>(size));
  const float factor = rsqrtf(mean + (is_key ? args.key_epsilon : args.query_epsilon));
#pragma unroll
  for (int i = 0; i < lane_pairs; ++i) {
    pairs.x[i] *= factor * weights.x[i];
    pairs.y[i] *= factor * weights.y[i];
  }
}

/// `turns` holds cosines and sines.
__device__ __forceinline__ void rotate_pairs(const Pairs& turns, int count, Pairs& pairs) {
#pragma unroll
  for (int i = 0; i < lane_pairs; ++i) {
    if (i >= count) continue;
    const float x = pairs.x[i];
    pairs.x[i] = x * turns.x[i] - pairs.y[i] * turns.y[i];
    pairs.y[i] = pairs.y[i] * turns.x[i] + x * turns.y[i];
  }
}

/// Attention hides a key by replacing its score, but a value only by a weight of zero. So a NaN
/// moves from the value to the key, where it spoils just the tokens that may see it.
__device__ __forceinline__ void move_nan_to_key(Pairs& value, Pairs& key) {
  bool has_nan = false;
#pragma unroll
  for (int i = 0; i < lane_pairs; ++i) {
    has_nan = has_nan || value.x[i] != value.x[i] || value.y[i] != value.y[i];
  }
  if (has_nan) {
    value = {};
    key.x[0] = __uint_as_float(0x7fffffff);
  }
}

__global__ void __launch_bounds__(store_threads) store_keys_and_values(KvStoreArgs args) {
  const KvLayer& cache = args.cache;
  const std::int64_t token = blockIdx.x;
  const KvCell cell = args.cells[token];
  const int thread = static_cast<int>(blockIdx.y * store_threads + threadIdx.x);
  const int head = thread / args.head_lanes;
  const int query_heads = cache.kv_heads * cache.group;
  const bool is_key = head >= query_heads;
  // Lanes past the last head take part in the shuffles, with nothing to load or store.
  const bool is_head = head < query_heads + cache.kv_heads;
  const int size = is_head ? cache.head_dim : 0;
  const int turned = args.rotated_dims / 2;
  const PairPlace place{thread % args.head_lanes * lane_pairs, args.interleaved ? 0 : turned,
                        args.is_aligned};

  float* own = args.qkv + (token * (query_heads + 2 * cache.kv_heads) + head) * cache.head_dim;
  Pairs pairs = load_pairs(own, size, place);
  Pairs value = load_pairs(own + cache.kv_heads * cache.head_dim, is_key ? size : 0, place);
  const Pairs turns = load_pairs(args.rotations + token * args.rotated_dims, args.rotated_dims,
                                 {place.first, turned, args.is_aligned});
  if (args.query_weight != nullptr) normalize_head(args, is_key, place, pairs);
  if (!is_head || cell.page < 0) return;
  rotate_pairs(turns, turned - place.first, pairs);
  store_pairs(pairs, place, size, {own, 1, size, Precision::f32});
  if (!is_key) return;

  move_nan_to_key(value, pairs);
  const std::int64_t block = std::int64_t{cell.page} * cache.kv_heads + (head - query_heads);
  std::uint16_t* key = cache.data + (block * 2 * page_cells + cell.index) * cache.stored_dim;
  store_pairs(pairs, place, cache.stored_dim, {key, 1, size, Precision::f16});
  store_pairs(value, place, cache.stored_dim,
              {key + page_cells * cache.stored_dim, 1, size, Precision::f16});
}

}  // namespace

Kernel<KvStoreArgs> kv_store_kernel() {
  return describe(store_keys_and_values, store_threads);
}

}  // namespace troupe::cuda
