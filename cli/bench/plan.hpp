#pragma once

#include <atomic>
#include <span>

#include "cli/bench/report.hpp"

namespace troupe::bench {

/// What to send, checked and ready.
struct Plan {
  std::vector<Case> cases;
  std::vector<Job> file_jobs;  // For cases without lengths.
  std::optional<json::Value> schema;
  int prefix_groups = 1;
  int rounds = 1;
  int warmup_requests = 0;
  std::uint64_t seed = 0;
  LatencyTargets latency_targets;
};

/// Runs each case on each target, until the end or until `stop` is set.
Report measure(const Plan& plan, std::span<const std::unique_ptr<Target>> targets,
               const std::atomic<bool>& stop);

}  // namespace troupe::bench
