#include <catch2/catch.hpp>

#include "cli/bench/load.hpp"
#include "cli/bench/statistics.hpp"

namespace troupe::bench {
namespace {

constexpr LatencyTargets targets{.ttft_ms = 100, .tpot_ms = 10};

TimePoint at(int ms) {
  return TimePoint(std::chrono::milliseconds(ms));
}

Sample reply(int due_ms, const std::vector<int>& deliveries_ms, std::optional<int> tokens) {
  Sample sample{.due = at(due_ms), .sent = at(due_ms), .ended = at(deliveries_ms.back())};
  for (const int ms : deliveries_ms) sample.deliveries.push_back(at(ms));
  sample.output_tokens = tokens;
  if (tokens) sample.prompt_tokens = 50;
  return sample;
}

Summary summary_of(std::vector<Sample> samples) {
  return summarize(std::vector<bench::Run>{{at(0), std::move(samples)}}, targets);
}

TEST_CASE("quantiles equal numpy.percentile's") {
  const Distribution values({15, 50, 35, 20, 40, 3, 1000});
  CHECK(values.quantile(0) == 3);
  CHECK(values.quantile(0.5) == 35);
  CHECK(*values.quantile(0.9) == Approx(430));
  CHECK(*values.quantile(0.99) == Approx(943));
  CHECK(values.quantile(1) == 1000);
  CHECK(*values.mean() == Approx(166.142857));
  CHECK(Distribution({4}).quantile(0.99) == 4);
  CHECK_FALSE(Distribution().quantile(0.5));
  CHECK_FALSE(Distribution().mean());
}

TEST_CASE("first and rest tokens are timed apart") {
  const Summary summary = summary_of({reply(0, {40, 50, 80}, 9), reply(100, {160}, 1),
                                      reply(200, {400, 410}, 2), reply(400, {480, 500}, 2)});
  CHECK(summary.ttft_ms.mean() == (40 + 60 + 200 + 80) / 4.0);
  CHECK(summary.tpot_ms.size() == 3);
  CHECK(*summary.tpot_ms.mean() == Approx((5 + 10 + 20) / 3.0));
  CHECK(summary.gap_ms.mean() == (10 + 30 + 10 + 20) / 4.0);
  CHECK(summary.total_ms.quantile(1) == 210);
  CHECK(summary.output_tokens_per_second == 28);
  CHECK(summary.prompt_tokens_per_second == 400);
  CHECK(summary.requests_per_second == 8);
  CHECK(summary.goodput_per_second == 4);  // The third starts late, and the fourth is slow.
}

TEST_CASE("a request that is sent late is timed from when it was due") {
  Sample late = reply(0, {150}, 1);
  late.sent = at(120);
  const Summary summary = summary_of({late});
  CHECK(summary.ttft_ms.mean() == 150);
  CHECK(summary.send_delay_ms.mean() == 120);
  CHECK(summary.goodput_per_second == 0);
}

TEST_CASE("failures take time but give no latency and no tokens") {
  std::vector<Sample> samples{reply(0, {10, 20}, 2)};
  for (const char* cause : {"a", "b", "b"}) {
    samples.push_back(reply(0, {1, 1000}, 100));
    samples.back().failure = cause;
  }
  const Summary summary = summary_of(samples);
  CHECK(summary.failed == 3);
  CHECK(summary.failures.at(0).cause == "b");
  CHECK(summary.failures.at(0).count == 2);
  CHECK(summary.ttft_ms.mean() == 10);
  CHECK(summary.output_tokens_per_second == 2);
}

TEST_CASE("without usage, nothing that needs tokens is guessed") {
  const Summary summary = summary_of({reply(0, {10, 20}, std::nullopt), reply(0, {10, 20}, 2)});
  CHECK(summary.without_usage == 1);
  CHECK(summary.ttft_ms.size() == 2);
  CHECK(summary.tpot_ms.size() == 1);
  CHECK_FALSE(summary.output_tokens_per_second);
  CHECK_FALSE(summary.goodput_per_second);
}

TEST_CASE("the time between rounds belongs to no round") {
  const std::vector<bench::Run> runs{
      {at(0), {reply(0, {250}, 1)}}, {at(9000), {reply(9000, {9250}, 1)}}, {}};
  CHECK(summarize(runs, targets).requests_per_second == 4);
  CHECK_FALSE(summarize({}, targets).requests_per_second);
}

TEST_CASE("the memory's rate is told only for requests that ran alone") {
  std::vector<Sample> samples{reply(0, {100, 350}, 2), reply(350, {400, 650}, 2)};
  for (Sample& sample : samples) sample.decode_bytes = 1e9;
  CHECK(summary_of(samples).decode_bytes_per_second == 4e9);
  samples[1].sent = at(349);
  CHECK_FALSE(summary_of(samples).decode_bytes_per_second);
}

TEST_CASE("arrivals are seeded, with exponential gaps") {
  const std::vector<Duration> arrivals = poisson_arrivals(20'001, 50, 3);
  CHECK(arrivals.front() == Duration{});
  CHECK((arrivals == poisson_arrivals(20'001, 50, 3)));
  CHECK((arrivals != poisson_arrivals(20'001, 50, 4)));
  std::vector<double> gaps_ms;
  for (std::size_t index = 1; index < arrivals.size(); ++index) {
    gaps_ms.push_back(to_ms(arrivals[index] - arrivals[index - 1]));
  }
  const Distribution gaps(gaps_ms);
  CHECK(*gaps.mean() == Approx(20).epsilon(0.03));
  for (const double share : {0.25, 0.5, 0.9, 0.99}) {
    CHECK(*gaps.quantile(share) == Approx(-20 * std::log(1 - share)).epsilon(0.06));
  }
}

}  // namespace
}  // namespace troupe::bench
