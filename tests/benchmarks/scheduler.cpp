// Times a scheduling step, `plan` and `complete`, by the size of the batch and of the queue.

#include "actors/scheduler/scheduler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace troupe {
namespace {

using namespace std::chrono_literals;

constexpr int timed_steps = 2000;

/// The mean, in microseconds. Prompts have 256 tokens and replies 64 to 191, and a new sequence
/// takes the place of each that ends.
double time_step(int batch, int waiting) {
  Scheduler scheduler({.capacity = {.page_tokens = 16,
                                    .page_count = 32 * batch,
                                    .max_positions = 4096,
                                    .max_step_tokens = 2048},
                       .device = {.weight_bytes_per_step = 100'000'000, .kv_bytes_per_token = 1},
                       .max_num_seqs = batch,
                       .speculate = true});
  std::mt19937 random(1);
  const auto any_token = [&] { return static_cast<TokenId>(random() % 5000); };
  TimePoint now;
  SequenceId next_id = 0;
  std::vector<double> times;
  for (int missing = batch + waiting; std::ssize(times) < timed_steps;) {
    for (; missing > 0; --missing) {
      SequenceSpec spec{.id = next_id++, .max_tokens = 64 + any_token() % 128};
      std::generate_n(std::back_inserter(spec.prompt), 256, any_token);
      scheduler.add(std::move(spec), now);
    }
    const TimePoint start = Clock().now();
    const StepPlan plan = scheduler.plan(now).value();
    StepResult result{.started_at = now};
    for (const PlanRow& row : plan.rows) {
      now += 25us * row.size();
      result.rows.push_back({.rejected_drafts = row.draft_count});
      if (row.samples) result.rows.back().tokens.push_back({.token = any_token()});
    }
    result.finished_at = now += 5ms;
    for (const SequenceUpdate& update : scheduler.complete(std::move(result), now)) {
      missing += update.end.has_value();
    }
    scheduler.take_report();
    times.push_back(1000 * to_ms(Clock().now() - start));
  }
  return std::reduce(times.begin(), times.end()) / timed_steps;
}

}  // namespace
}  // namespace troupe

int main() {
  fmt::print("| Batch | None waiting | 10,000 waiting |\n|--:|--:|--:|\n");
  for (const int batch : {1, 16, 64, 256, 512}) {
    fmt::print("| {} | {:.1f} µs | {:.1f} µs |\n", batch, troupe::time_step(batch, 0),
               troupe::time_step(batch, 10'000));
  }
}
