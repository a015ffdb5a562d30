#pragma once

#include <span>

#include "gpu/sampling/sample_job.hpp"

namespace troupe {

/// Picks or scores one token. Thread-safe; the result depends only on the logits and the job.
/// Of equal logits the lower id ranks first. A given token always gets its logprob.
/// The logits are changed during the call and restored before it returns.
SampleResult sample_logits(std::span<float> logits, const SampleJob& job);

}  // namespace troupe
