#pragma once

// The arithmetic that the CPU's sampler and the GPU's share, so that a seed means the same on both.

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "gpu/sampling/sample_job.hpp"

#if defined(__CUDACC__)
#define TROUPE_ALSO_ON_DEVICE __host__ __device__
#else
#define TROUPE_ALSO_ON_DEVICE
#endif

namespace troupe::sampling {

inline constexpr float banned_logit = -INFINITY;
inline constexpr TokenId past_all_ids = INT32_MAX;

TROUPE_ALSO_ON_DEVICE inline float to_finite_float(double value) {
  return static_cast<float>(value > FLT_MAX ? FLT_MAX : value < -FLT_MAX ? -FLT_MAX : value);
}

/// SplitMix64's step.
TROUPE_ALSO_ON_DEVICE inline std::uint64_t mix(std::uint64_t x) {
  x += 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

/// The key's `index`th number in [0, 1).
TROUPE_ALSO_ON_DEVICE inline double uniform(const RandomKey& key, std::uint64_t index) {
  const std::uint64_t place = std::uint64_t{key.choice} << 32 | key.position;
  return static_cast<double>(mix(mix(mix(key.seed) ^ place) ^ index) >> 11) * 0x1p-53;
}

TROUPE_ALSO_ON_DEVICE inline float add_bias(double logit, float bias) {
  return to_finite_float(logit + bias);
}

/// For a token that the prompt or the output holds.
TROUPE_ALSO_ON_DEVICE inline float penalize(double logit, int output_count,
                                            const SamplingParams& params) {
  logit = logit > 0 ? logit / params.repetition_penalty : logit * params.repetition_penalty;
  if (output_count > 0) logit -= params.presence_penalty + params.frequency_penalty * output_count;
  return to_finite_float(logit);
}

inline bool is_greedy(const SamplingParams& params) {
  constexpr double greedy_below_temperature = 1e-5;
  return params.temperature < greedy_below_temperature || params.top_k == 1;
}

/// A token weighs exp((logit - peak) * scale), or nothing if its logit is below peak + reach.
struct Tempering {
  float scale = 1;
  double reach = 0;
};

inline Tempering temper(double temperature, double min_p) {
  constexpr double highest_temperature = 1e30;  // Its inverse is still a normal float.
  constexpr double negligible_exponent = -50;   // Far below what a 53-bit draw can hit.
  temperature = std::fmin(temperature, highest_temperature);
  const double exponent = std::fmin(std::fmax(std::log(min_p), negligible_exponent), 0.0);
  return {.scale = static_cast<float>(1 / temperature), .reach = temperature * exponent};
}

}  // namespace troupe::sampling
