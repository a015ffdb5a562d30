#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <vector>

#include "cli/bench/target.hpp"

namespace troupe::bench {

/// When each request is due, after the first: exponential gaps with a mean of 1 / `per_second`.
std::vector<Duration> poisson_arrivals(int requests, double per_second, std::uint64_t seed);

struct Load {
  int requests = 0;
  int concurrency = 1;  // The most in flight.
  /// One for each request. When empty, a request is due when another ends.
  std::vector<Duration> arrivals;
  std::function<Job(int index)> job_at;  // Called from many threads.
  std::function<void(int done, int failed)> on_progress;
};

/// Puts loads on one target, and keeps its connections from one to the next.
class Driver {
 public:
  /// `target` outlives the driver.
  explicit Driver(Target& target) : target_(target) {}

  Connection& connection(std::size_t index);

  /// Returns early, with the requests that had ended, once `stop` is set.
  Run run(const Load& load, const std::atomic<bool>& stop);

 private:
  Target& target_;
  std::vector<std::unique_ptr<Connection>> connections_;
};

}  // namespace troupe::bench
