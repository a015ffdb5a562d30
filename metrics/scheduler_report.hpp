#pragma once

#include <vector>

#include "metrics/clock.hpp"

namespace troupe {

/// What the scheduler did since its last report, and where it stands.
struct SchedulerReport {
  struct Step {
    Duration duration{};
    int tokens = 0;
  };

  std::vector<Step> steps;
  std::vector<Duration> token_gaps;  // Between one sequence's deliveries.
  int prompt_tokens = 0;             // Of prompts read to their end, cached or not.
  int generated_tokens = 0;
  int cache_queried_tokens = 0;
  int cache_hit_tokens = 0;
  int drafted_tokens = 0;
  int accepted_tokens = 0;
  int preemptions = 0;
  int forced_tokens = 0;
  int rows_sat_out = 0;
  int waiting_examined = 0;  // Looks at waiting sequences: what a long queue costs a step.
  Duration grammar_time{};   // In steps.

  int running = 0;
  int waiting = 0;
  double kv_usage = 0;  // The share of pages that sequences hold.
  std::size_t mask_cache_bytes = 0;
};

}  // namespace troupe
