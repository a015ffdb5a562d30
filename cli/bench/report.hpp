#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/bench/statistics.hpp"
#include "cli/bench/target.hpp"

namespace troupe::bench {

struct Lengths {
  int input_tokens = 0;
  int output_tokens = 0;
};

/// One workload under one load.
struct Case {
  std::optional<Lengths> lengths;  // None for a prompts file.
  int shared_prefix_tokens = 0;
  std::optional<int> concurrency;
  std::optional<double> rate;  // Requests a second.
  int requests = 0;            // In each round, on each target.
  std::string title;
};

struct Result {
  std::vector<Run> runs;
  Summary summary;
  std::optional<std::int64_t> peak_memory_bytes;  // These two only in process.
  std::optional<double> bandwidth_share;
};

struct CaseReport {
  Case asked;
  std::vector<Result> results;  // One for each target.
};

struct Report {
  std::vector<TargetInfo> targets;
  LatencyTargets latency_targets;
  std::vector<CaseReport> cases;
  bool interrupted = false;
};

std::string to_text(const Report& report);
json::Value to_json(const Report& report);
/// One page that needs nothing from outside it.
std::string to_html(const Report& report);

}  // namespace troupe::bench
