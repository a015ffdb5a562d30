#pragma once

#include <algorithm>
#include <catch2/catch.hpp>
#include <cmath>
#include <cstring>
#include <numeric>
#include <set>
#include <vector>

#include "gpu/cuda/sampler.hpp"
#include "gpu/sampling/rules.hpp"
#include "gpu/sampling/sampler.hpp"
#include "tests/cuda/support.hpp"

namespace troupe::testing {

/// The tokens that a job may give if sums of weights are off by a few parts in a million. It sorts,
/// and adds in double precision.
class PlausibleTokens {
 public:
  PlausibleTokens(std::vector<float> logits, const SampleJob& job)
      : job_(job), order_(logits.size()), places_(logits.size()), weights_(logits.size()) {
    adjust(logits);
    std::iota(order_.begin(), order_.end(), 0);
    std::stable_sort(order_.begin(), order_.end(),
                     [&](TokenId one, TokenId other) { return logits[one] > logits[other]; });
    const auto [scale, reach] = sampling::temper(job.params.temperature, job.params.min_p);
    const double peak = logits[order_[0]];
    for (int place = 0; place < std::ssize(order_); ++place) {
      const TokenId token = order_[place];
      places_[token] = place;
      if (logits[token] >= sampling::to_finite_float(peak + reach) &&
          (job.params.top_k == 0 || place < job.params.top_k)) {
        weights_[token] = std::exp((logits[token] - peak) * scale);
      }
      mass_before_.push_back(mass_before_.back() + weights_[token]);
    }
    draw(static_cast<int>(order_.size()), 0);
  }

  bool contains(TokenId token) const { return tokens_.contains(token); }

 private:
  static constexpr double slack = 5e-6;

  void adjust(std::vector<float>& logits) const {
    for (const auto [token, bias] : job_.bias) {
      logits[token] = sampling::add_bias(logits[token], bias);
    }
    for (const auto [token, count] : job_.seen) {
      logits[token] = sampling::penalize(logits[token], count, job_.params);
    }
    for (const TokenId token : job_.banned) logits[token] = sampling::banned_logit;
    for (TokenId token = 0; !job_.allowed.empty() && token < std::ssize(logits); ++token) {
      if (!allows(job_.allowed, token)) logits[token] = sampling::banned_logit;
    }
  }

  /// Among the first `places` tokens of the order.
  void draw(int places, std::uint64_t round) {
    if (!drawn_.insert({places, round}).second) return;
    const double mass = mass_before_[places];
    const double point = sampling::uniform(job_.random, round) * mass;
    const double bound = job_.params.top_p * mass_before_.back();
    double end = 0;
    for (TokenId token = 0; token < std::ssize(order_) && end <= point + slack * mass; ++token) {
      const int place = places_[token];
      if (place >= places || weights_[token] == 0) continue;
      end += weights_[token];
      if (end < point - slack * mass) continue;
      const bool is_final = place == 0 || job_.params.top_p >= 1;
      if (is_final || mass_before_[place] < bound * (1 + slack)) tokens_.insert(token);
      if (!is_final && mass_before_[place] >= bound * (1 - slack)) draw(place, round + 1);
    }
  }

  const SampleJob& job_;
  std::vector<TokenId> order_;
  std::vector<int> places_;             // By token.
  std::vector<double> weights_;         // By token.
  std::vector<double> mass_before_{0};  // By place.
  std::set<std::pair<int, std::uint64_t>> drawn_;
  std::set<TokenId> tokens_;
};

/// A sampler and rows of logits. A job's `output` is its row.
struct SamplerRig {
  SamplerRig(int vocab, std::vector<float> values, int max_jobs = 512,
             const cuda::Limits& limits = test_limits)
      : vocab_size(vocab),
        logits(std::move(values)),
        context(limits),
        on_device(context.stream, logits),
        sampler(context, vocab, max_jobs) {}

  cuda::Values rows() const {
    return {on_device.data(), static_cast<int>(logits.size()) / vocab_size, vocab_size};
  }

  /// Adds the jobs backwards and in two calls, so that only their numbers give their order.
  void start(std::span<const SampleJob> jobs) {
    std::vector<cuda::Sampler::Task> tasks;
    for (auto number = static_cast<int>(jobs.size()) - 1; number >= 0; --number) {
      tasks.push_back({&jobs[number], jobs[number].output, number});
    }
    sampler.begin(static_cast<int>(jobs.size()));
    sampler.add(rows(), std::span(tasks).first(tasks.size() / 8));
    sampler.add(rows(), std::span(tasks).subspan(tasks.size() / 8));
    sampler.end();
  }

  std::vector<TokenId> read_picks(std::size_t count) {
    std::vector<TokenId> picks(count);
    context.stream.download(sampler.picks(), std::as_writable_bytes(std::span(picks)));
    return picks;
  }

  /// Runs a round, and holds it against the CPU's sampler.
  std::vector<SampleResult> check(const std::vector<SampleJob>& jobs) {
    start(jobs);
    std::vector<SampleResult> results = sampler.results();
    REQUIRE(results.size() == jobs.size());
    const std::vector<TokenId> picks = read_picks(jobs.size());
    for (std::size_t number = 0; number < jobs.size(); ++number) {
      CAPTURE(vocab_size, number);
      check_result(jobs[number], results[number]);
      REQUIRE(picks[number] == (results[number] ? results[number]->token : 0));
    }
    const std::vector<float> after = on_device.read();
    REQUIRE(std::memcmp(after.data(), logits.data(), std::span(logits).size_bytes()) == 0);
    return results;
  }

  void check_result(SampleJob job, const SampleResult& result) {
    const std::span<float> row =
        std::span(logits).subspan(static_cast<std::size_t>(job.output) * vocab_size, vocab_size);
    SampleResult expected = sample_logits(row, job);
    REQUIRE(result.has_value() == expected.has_value());
    if (!result) return;
    if (job.given || sampling::is_greedy(job.params)) {
      REQUIRE(result->token == expected->token);
    } else {
      const PlausibleTokens plausible({row.begin(), row.end()}, job);
      CAPTURE(result->token, expected->token);
      REQUIRE(plausible.contains(expected->token));
      REQUIRE(plausible.contains(result->token));
    }

    const bool stops = std::ranges::count(job.stop_ids, result->token) > 0;
    REQUIRE(result->logprob.has_value() == (job.given || job.top_logprobs || stops));
    job.given = result->token;
    expected = sample_logits(row, job);
    const auto close_to = [](float logprob) { return Approx(logprob).epsilon(1e-6).margin(1e-5); };
    if (result->logprob) REQUIRE(*result->logprob == close_to(*expected->logprob));
    REQUIRE(result->top.size() == expected->top.size());
    for (std::size_t i = 0; i < result->top.size(); ++i) {
      REQUIRE(result->top[i].token == expected->top[i].token);
      REQUIRE(result->top[i].logprob == close_to(expected->top[i].logprob));
    }
  }

  int vocab_size;
  std::vector<float> logits;
  cuda::Context context;
  OnDevice<float> on_device;
  cuda::Sampler sampler;
};

}  // namespace troupe::testing
