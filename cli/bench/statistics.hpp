#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/bench/sample.hpp"

namespace troupe::bench {

/// Of no values, every statistic is none.
class Distribution {
 public:
  Distribution() = default;
  explicit Distribution(std::vector<double> values);

  std::size_t size() const { return sorted_.size(); }
  std::optional<double> mean() const;
  /// `share` runs from 0 to 1. Interpolates between ranks, as NumPy does by default.
  std::optional<double> quantile(double share) const;

 private:
  std::vector<double> sorted_;
};

struct LatencyTargets {
  double ttft_ms = 0;
  double tpot_ms = 0;
};

struct FailureCount {
  std::string cause;
  int count = 0;
};

/// One case on one target, over all rounds. Only `failures` and `seconds` see failed requests.
struct Summary {
  int succeeded = 0;
  int failed = 0;
  int within_targets = 0;
  std::vector<FailureCount> failures;  // The commonest first.
  double seconds = 0;

  Distribution ttft_ms;
  Distribution tpot_ms;
  Distribution gap_ms;
  Distribution total_ms;
  Distribution send_delay_ms;
  Distribution prompt_tokens;
  Distribution output_tokens;
  Distribution cached_tokens;

  std::optional<double> requests_per_second;
  std::optional<double> goodput_per_second;
  std::optional<double> prompt_tokens_per_second;  // None unless every reply had usage.
  std::optional<double> output_tokens_per_second;
  /// In process. None if requests overlapped: they then share the reading of the weights.
  std::optional<double> decode_bytes_per_second;

  int without_usage = 0;
  int in_one_delivery = 0;  // Replies of several tokens that give no TPOT.
  int ended_early = 0;
};

Summary summarize(std::span<const Run> runs, const LatencyTargets& targets);

}  // namespace troupe::bench
