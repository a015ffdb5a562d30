#include <fmt/core.h>

#include <algorithm>

#include "cli/bench/figures.hpp"
#include "cli/bench/limits.hpp"
#include "cli/bench/load.hpp"
#include "cli/bench/plan.hpp"
#include "cli/bench/progress.hpp"
#include "cli/bench/prompts.hpp"
#include "cli/bench/words.hpp"
#include "metrics/process_usage.hpp"

namespace troupe::bench {
namespace {

constexpr Lengths longest_warmup{.input_tokens = 256, .output_tokens = 8};
constexpr Lengths file_warmup{.input_tokens = 64, .output_tokens = 8};

/// A target, with what is kept from one of its runs to the next.
class Contender {
 public:
  Contender(Target& target, std::string label, const Plan& plan, const std::atomic<bool>& stop)
      : driver_(target), label_(std::move(label)), plan_(plan), stop_(stop) {
    if (plan.file_jobs.empty()) ruler_ = measure_ruler(driver_.connection(0));
  }

  /// With prompts of its own, so that it leaves none of the measured ones in a cache.
  void warm_up(const Case& asked) {
    if (plan_.warmup_requests == 0) return;
    const Lengths lengths = asked.lengths.value_or(file_warmup);
    const Lengths shortened{std::min(lengths.input_tokens, longest_warmup.input_tokens),
                            std::min(lengths.output_tokens, longest_warmup.output_tokens)};
    run({.requests = plan_.warmup_requests,
         .concurrency = asked.concurrency.value_or(1),
         .job_at = random_jobs(shortened, 0)},
        "warming up");
  }

  Run run_round(const Case& asked, int round) {
    Load load{.requests = asked.requests, .concurrency = asked.concurrency.value_or(max_in_flight)};
    if (asked.rate)
      load.arrivals = poisson_arrivals(load.requests, *asked.rate, plan_.seed + round);
    load.job_at = asked.lengths ? random_jobs(*asked.lengths, asked.shared_prefix_tokens)
                                : file_jobs(static_cast<std::size_t>(round) * asked.requests);
    const std::string of_rounds = plan_.rounds > 1 ? fmt::format("round {}, ", round + 1) : "";
    return run(std::move(load), of_rounds + asked.title);
  }

 private:
  using Jobs = std::function<Job(int)>;

  const json::Value* schema() const { return plan_.schema ? &*plan_.schema : nullptr; }

  Jobs random_jobs(Lengths lengths, int shared_tokens) const {
    const RandomPrompts prompts(ruler_, lengths.input_tokens, shared_tokens, plan_.prefix_groups);
    return [=, this](int index) {
      return Job{.prompt = prompts.at(index),
                 .max_tokens = lengths.output_tokens,
                 .exact_length = !plan_.schema,  // Nothing may follow a whole JSON value.
                 .schema = schema()};
    };
  }

  Jobs file_jobs(std::size_t first) const {
    return [first, this](int index) {
      Job job = plan_.file_jobs[(first + index) % plan_.file_jobs.size()];
      job.schema = schema();
      return job;
    };
  }

  Run run(Load load, const std::string& title) {
    if (stop_) return {};
    Progress progress(label_ + title, load.requests);
    load.on_progress = [&](int done, int failed) { progress.update(done, failed); };
    return driver_.run(load, stop_);
  }

  Driver driver_;
  std::string label_;
  const Plan& plan_;
  const std::atomic<bool>& stop_;
  Ruler ruler_;
};

void conclude(Result& result, const TargetInfo& target, const LatencyTargets& latency_targets) {
  result.summary = summarize(result.runs, latency_targets);
  if (!target.device) return;
  result.peak_memory_bytes = read_process_usage().peak_resident_bytes;
  result.bandwidth_share =
      ratio(result.summary.decode_bytes_per_second, target.device->read_bytes_per_second);
}

}  // namespace

Report measure(const Plan& plan, std::span<const std::unique_ptr<Target>> targets,
               const std::atomic<bool>& stop) {
  Report report{.latency_targets = plan.latency_targets};
  const std::size_t count = targets.size();
  std::vector<Contender> contenders;
  for (std::size_t index = 0; index < count; ++index) {
    report.targets.push_back(targets[index]->info());
    contenders.emplace_back(*targets[index], count == 1 ? "" : letter_of(index) + ", ", plan, stop);
  }
  for (const Case& asked : plan.cases) {
    if (stop) break;
    std::vector<Result> results(count);
    for (Contender& contender : contenders) contender.warm_up(asked);
    // A B, B A, A B: neither always goes first, and a drift in the machine's speed reaches both.
    for (int round = 0; round < plan.rounds && !stop; ++round) {
      for (std::size_t turn = 0; turn < count; ++turn) {
        const std::size_t index = (turn + round) % count;
        results[index].runs.push_back(contenders[index].run_round(asked, round));
      }
    }
    for (std::size_t index = 0; index < count; ++index) {
      conclude(results[index], report.targets[index], plan.latency_targets);
    }
    report.cases.push_back({asked, std::move(results)});
  }
  report.interrupted = stop;
  return report;
}

}  // namespace troupe::bench
