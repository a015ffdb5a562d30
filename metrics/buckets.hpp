#pragma once

#include <vector>

namespace troupe {

/// Upper edges in seconds, at most 10% apart from 0.2 ms to 10 minutes, so that any quantile that
/// Prometheus interpolates there is within 10% of the true one.
std::vector<double> latency_buckets();

/// 1, 2, 5, 10 and so on up to a million, as in vLLM.
std::vector<double> token_buckets();

}  // namespace troupe
