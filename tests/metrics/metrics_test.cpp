#include "metrics/metrics.hpp"

#include <algorithm>
#include <catch2/catch.hpp>
#include <cmath>
#include <random>

#include "metrics/buckets.hpp"
#include "metrics/record_ring.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;

/// As Prometheus' histogram_quantile: linear inside the bucket that holds the rank.
double estimate(const std::vector<double>& sorted, double quantile) {
  const double rank = quantile * static_cast<double>(sorted.size());
  double lower_edge = 0;
  double below = 0;
  for (const double edge : latency_buckets()) {
    const auto up_to = static_cast<double>(std::ranges::upper_bound(sorted, edge) - sorted.begin());
    if (up_to >= rank) return lower_edge + (edge - lower_edge) * (rank - below) / (up_to - below);
    lower_edge = edge;
    below = up_to;
  }
  return lower_edge;
}

TEST_CASE("p50 and p99 are within 10% from 0.2 ms to 10 minutes") {
  std::mt19937 random(1);
  for (double centre = 0.0002; centre <= 600; centre *= 1.013) {
    // No spread is the worst case: every sample sits at one place in one bucket.
    std::vector<double> samples(200, centre);
    if (random() % 2 == 0) {
      std::lognormal_distribution spread(0.0, 0.5);
      for (double& sample : samples) sample = std::clamp(sample * spread(random), 0.0002, 600.0);
    }
    std::ranges::sort(samples);
    REQUIRE(estimate(samples, 0.5) == Approx(samples[99]).epsilon(0.1));
    REQUIRE(estimate(samples, 0.99) == Approx(samples[197]).epsilon(0.1));
  }
}

TEST_CASE("a model's name stays text in a label") {
  Metrics metrics({.model_name = "a\"b\\c\nd"});
  CHECK_THAT(metrics.scrape(), Contains(R"(vllm:num_requests_running{model_name="a\"b\\c\nd"} 0)"));
}

TEST_CASE("only finished requests enter the latency histograms and the target") {
  Metrics metrics({.model_name = "m", .ttft_target_ms = 100, .tpot_target_ms = 10});
  metrics.observe(RequestRecord{.timings = {.total = 1s, .ttft = 90ms, .tpot = 9ms}});
  metrics.observe(RequestRecord{.timings = {.total = 1s, .ttft = 90ms, .tpot = 11ms}});
  metrics.observe(RequestRecord{.timings = {.total = 1s, .ttft = 110ms}});
  metrics.observe(RequestRecord{.outcome = Outcome::aborted, .timings = {.total = 1s}});
  const std::string text = metrics.scrape();
  CHECK_THAT(text, Contains("vllm:e2e_request_latency_seconds_count{model_name=\"m\"} 3\n"));
  CHECK_THAT(text, Contains("troupe:requests_within_target_total{model_name=\"m\"} 1\n"));
}

TEST_CASE("a record is one log line") {
  RequestRecord record{.id = "a\nb", .prompt_tokens = 5, .completion_tokens = 2};
  record.timings = {.total = 30ms, .ttft = 20ms, .tpot = 10ms, .notes = {{"one"}, {"two"}}};
  record.timings.phases[Phase::prefill] = 20ms;
  record.timings.phases[Phase::decode] = 10ms;
  CHECK(to_log_line(record) ==
        R"(id="a\nb" outcome=finished prompt=5 cached=0 output=2 total_ms=30.0 ttft_ms=20.0 )"
        "tpot_ms=10.00 prefill_ms=20.0 decode_ms=10.0 notes=one,two");
}

TEST_CASE("the ring forgets its oldest record") {
  RecordRing ring;
  for (std::size_t id = 0; id <= RecordRing::capacity; ++id) ring.add({.id = std::to_string(id)});
  CHECK(ring.find("0") == nullptr);
  CHECK(ring.find("1") != nullptr);
}

}  // namespace
}  // namespace troupe
