#include "cli/bench/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>

namespace troupe::bench {
namespace {

using Successes = std::vector<const Sample*>;

/// The values that `measure` has for these samples.
template <class Measure>
Distribution gather(const Successes& successes, Measure measure) {
  std::vector<double> values;
  for (const Sample* sample : successes) {
    if (const auto value = std::invoke(measure, *sample)) values.push_back(*value);
  }
  return Distribution(std::move(values));
}

Distribution gather_gaps(const Successes& successes) {
  std::vector<double> gaps;
  for (const Sample* sample : successes) {
    for (std::size_t index = 1; index < sample->deliveries.size(); ++index) {
      gaps.push_back(to_ms(sample->deliveries[index] - sample->deliveries[index - 1]));
    }
  }
  return Distribution(std::move(gaps));
}

bool is_within(const Sample& sample, const LatencyTargets& targets) {
  const std::optional<double> ttft = sample.ttft_ms();
  const std::optional<double> tpot = sample.tpot_ms();
  // A reply that came whole kept no reader waiting; one without usage cannot be judged.
  const bool flows = tpot ? *tpot <= targets.tpot_ms : sample.output_tokens.has_value();
  return ttft && *ttft <= targets.ttft_ms && flows;
}

std::optional<double> decode_rate(std::span<const Run> runs) {
  double bytes = 0;
  double seconds = 0;
  for (const Run& run : runs) {
    TimePoint busy_until = run.start;
    for (const Sample& sample : run.samples) {
      if (sample.sent < busy_until) return std::nullopt;
      busy_until = sample.ended;
      if (!sample.failure.empty() || !sample.tpot_ms()) continue;
      bytes += sample.decode_bytes;
      seconds += to_seconds(sample.deliveries.back() - sample.deliveries.front());
    }
  }
  return bytes > 0 && seconds > 0 ? std::optional(bytes / seconds) : std::nullopt;
}

void add_rates(Summary& summary) {
  if (summary.seconds <= 0) return;
  summary.requests_per_second = summary.succeeded / summary.seconds;
  const auto rate_of = [&](const Distribution& tokens) -> std::optional<double> {
    if (summary.succeeded == 0 || std::ssize(tokens) < summary.succeeded) return std::nullopt;
    return *tokens.mean() * summary.succeeded / summary.seconds;
  };
  summary.prompt_tokens_per_second = rate_of(summary.prompt_tokens);
  summary.output_tokens_per_second = rate_of(summary.output_tokens);
  if (summary.without_usage == 0) {
    summary.goodput_per_second = summary.within_targets / summary.seconds;
  }
}

void count(const Sample& sample, const LatencyTargets& targets, Summary& summary) {
  ++summary.succeeded;
  if (is_within(sample, targets)) ++summary.within_targets;
  if (!sample.output_tokens) {
    ++summary.without_usage;
    return;
  }
  if (*sample.output_tokens > 1 && !sample.tpot_ms()) ++summary.in_one_delivery;
  if (sample.output_tokens < sample.wanted_output_tokens) ++summary.ended_early;
}

}  // namespace

Distribution::Distribution(std::vector<double> values) : sorted_(std::move(values)) {
  std::ranges::sort(sorted_);
}

std::optional<double> Distribution::mean() const {
  if (sorted_.empty()) return std::nullopt;
  return std::accumulate(sorted_.begin(), sorted_.end(), 0.0) / static_cast<double>(size());
}

std::optional<double> Distribution::quantile(double share) const {
  if (sorted_.empty()) return std::nullopt;
  const double rank = share * static_cast<double>(size() - 1);
  const auto below = static_cast<std::size_t>(rank);
  return std::lerp(sorted_[below], sorted_[std::min(below + 1, size() - 1)],
                   rank - static_cast<double>(below));
}

Summary summarize(std::span<const Run> runs, const LatencyTargets& targets) {
  Summary summary;
  Successes successes;
  std::map<std::string, int> causes;
  for (const Run& run : runs) {
    TimePoint end = run.start;
    for (const Sample& sample : run.samples) {
      end = std::max(end, sample.ended);
      if (sample.failure.empty()) {
        successes.push_back(&sample);
        count(sample, targets, summary);
      } else {
        ++causes[sample.failure];
        ++summary.failed;
      }
    }
    summary.seconds += to_seconds(end - run.start);
  }
  for (const auto& [cause, times] : causes) summary.failures.push_back({cause, times});
  std::ranges::stable_sort(summary.failures, std::greater(), &FailureCount::count);

  summary.ttft_ms = gather(successes, &Sample::ttft_ms);
  summary.tpot_ms = gather(successes, &Sample::tpot_ms);
  summary.total_ms = gather(successes, &Sample::total_ms);
  summary.gap_ms = gather_gaps(successes);
  summary.send_delay_ms = gather(successes, [](const Sample& sample) {
    return std::optional(to_ms(sample.sent - sample.due));
  });
  summary.prompt_tokens = gather(successes, &Sample::prompt_tokens);
  summary.output_tokens = gather(successes, &Sample::output_tokens);
  summary.cached_tokens = gather(successes, &Sample::cached_tokens);
  summary.decode_bytes_per_second = decode_rate(runs);
  add_rates(summary);
  return summary;
}

}  // namespace troupe::bench
