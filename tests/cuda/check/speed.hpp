#pragma once

#include "gpu/backend.hpp"
#include "tests/cuda/check/plan.hpp"

namespace troupe::gpu_check {

struct Speed {
  double tokens_per_second = 0;
  /// Only what the model needs: bytes of weights, keys and values for decode, and floating-point
  /// operations for prefill.
  double work_per_second = 0;
};

/// The most tokens that either measurement keeps in the KV cache.
int cache_tokens(const Plan& plan);

// Both drive the back end as the executor does, with two steps in flight, and pick greedily.
Speed measure_decode(Backend& backend, const Plan& plan, int batch);
Speed measure_prefill(Backend& backend, const Plan& plan);

}  // namespace troupe::gpu_check
