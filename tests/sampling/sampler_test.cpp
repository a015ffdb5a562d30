#include "gpu/sampling/sampler.hpp"

#include <algorithm>
#include <catch2/catch.hpp>
#include <cmath>
#include <future>
#include <limits>
#include <numeric>
#include <random>

#include "tests/support/files.hpp"
#include "text/json/parse.hpp"

namespace troupe {
namespace {

using Logits = std::vector<float>;
using Ids = std::vector<TokenId>;

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float highest = std::numeric_limits<float>::max();

/// With few levels there are many ties.
Logits random_logits(std::mt19937& random, std::size_t size, unsigned levels = 1 << 20) {
  Logits logits(size);
  for (float& logit : logits) {
    logit = static_cast<float>(random() % levels) / static_cast<float>(levels) * 12 - 6;
  }
  return logits;
}

/// Bits past the vocabulary are set too, and must not count.
std::vector<std::uint64_t> random_mask(std::mt19937& random, std::size_t size, unsigned percent) {
  std::vector<std::uint64_t> mask((size + 63) / 64);
  for (std::size_t bit = 0; bit < 64 * mask.size(); ++bit) {
    const bool is_set = bit + 1 >= size || random() % 100 < percent;
    mask[bit / 64] |= std::uint64_t{is_set} << bit % 64;
  }
  return mask;
}

SampledToken sample(Logits logits, const SampleJob& job) {
  return sample_logits(logits, job).value();
}

Ids sorted_ids(const Logits& logits) {
  Ids ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::stable_sort(ids.begin(), ids.end(), [&](int a, int b) { return logits[a] > logits[b]; });
  return ids;
}

/// Each token's probability, the plain way: by sorting.
std::vector<double> reference(Logits logits, const SampleJob& job) {
  const SamplingParams& params = job.params;
  for (const auto [token, bias] : job.bias) logits[token] += bias;
  for (const auto [token, count] : job.seen) {
    const double factor =
        logits[token] > 0 ? 1 / params.repetition_penalty : params.repetition_penalty;
    logits[token] = static_cast<float>(logits[token] * factor - params.frequency_penalty * count -
                                       params.presence_penalty * std::min(count, 1));
  }
  for (const TokenId token : job.banned) logits[token] = -infinity;
  for (TokenId token = 0; !job.allowed.empty() && token < std::ssize(logits); ++token) {
    if (!allows(job.allowed, token)) logits[token] = -infinity;
  }

  const Ids order = sorted_ids(logits);
  std::vector<double> weights;
  for (const TokenId token : order) {
    const double weight = std::exp((logits[token] - logits[order[0]]) / params.temperature);
    if (weight < params.min_p || (params.top_k > 0 && std::ssize(weights) == params.top_k)) break;
    weights.push_back(weight);
  }
  const double bound = params.top_p * std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<double> probabilities(logits.size());
  double mass = 0;
  for (std::size_t i = 0; i < weights.size() && mass < bound; ++i) {
    mass += probabilities[order[i]] = weights[i];
  }
  for (double& probability : probabilities) probability /= mass;
  return probabilities;
}

/// Draws while `vary` counts through one field of the key. No token may be outside the support, and
/// no count, of one token or of all up to it, further from its mean than chance allows.
void check_draws(
    Logits logits, SampleJob job, const std::vector<double>& probabilities, int draws,
    void (*vary)(RandomKey&) = [](RandomKey& key) { ++key.position; }) {
  std::vector<int> counts(logits.size());
  for (int i = 0; i < draws; ++i, vary(job.random)) ++counts.at(sample_logits(logits, job)->token);
  const auto is_plausible = [draws](int count, double probability) {
    const double mean = probability * draws;
    return mean == 0 ? count == 0 : std::abs(count - mean) <= 5 * std::sqrt(mean) + 3;
  };
  int count_so_far = 0;
  double probability_so_far = 0;
  Ids implausible;
  for (const TokenId token : sorted_ids(logits)) {
    count_so_far += counts[token];
    probability_so_far += probabilities[token];
    if (!is_plausible(counts[token], probabilities[token]) ||
        !is_plausible(count_so_far, probability_so_far)) {
      implausible.push_back(token);
    }
  }
  CAPTURE(implausible);
  REQUIRE(implausible.empty());
}

template <class Number>
std::vector<Number> numbers(const json::Value& list) {
  std::vector<Number> result;
  if (list.is_null()) return result;
  for (const json::Value& item : list.as_array()) {
    result.push_back(static_cast<Number>(item.as_number()));
  }
  return result;
}

json::Value recorded() {
  return json::parse_file(testing::fixture("sampling/recorded_distributions.json"));
}

TEST_CASE("draws follow what transformers' logits processors leave") {
  const json::Value file = recorded();
  std::vector<SeenToken> seen;
  for (const TokenId token : numbers<TokenId>(file["seen"])) seen.push_back({token, 0});
  for (const json::Value& settings : file["cases"].as_array()) {
    INFO("case " << &settings - file["cases"].as_array().data());
    const auto number = [&settings](std::string_view name, double fallback) {
      return settings[name].is_null() ? fallback : settings[name].as_number();
    };
    std::vector<LogitBias> bias;
    if (settings["bias"].is_array()) {
      for (const json::Value& pair : settings["bias"].as_array()) {
        bias.push_back({numbers<TokenId>(pair)[0], numbers<float>(pair)[1]});
      }
    }
    const Ids banned = numbers<TokenId>(settings["banned"]);
    const SamplingParams params{number("temperature", 1), static_cast<int>(number("top_k", 0)),
                                number("top_p", 1), number("min_p", 0),
                                number("repetition_penalty", 1)};
    check_draws(numbers<float>(file["logits"]),
                {.params = params, .bias = bias, .seen = seen, .banned = banned},
                numbers<double>(settings["probabilities"]), 40'000);
  }
}

TEST_CASE("a given token is scored as by log_softmax, whatever the settings") {
  const json::Value file = recorded();
  const Logits logits = numbers<float>(file["logits"]);
  const std::vector<double> expected = numbers<double>(file["logprobs"]);
  for (TokenId token = 0; token < std::ssize(logits); ++token) {
    const Ids banned{token};
    const SampledToken scored =
        sample(logits, {.given = token, .params = {.temperature = 0}, .banned = banned});
    REQUIRE(scored.token == token);
    REQUIRE(scored.logprob.value() == Approx(expected[token]).margin(1e-4));
  }
}

TEST_CASE("draws follow a sorting reference under random settings") {
  std::mt19937 random(1);
  const auto one_of = [&random](auto... values) {
    return std::array{values...}[random() % sizeof...(values)];
  };
  for (int round = 0; round < 150; ++round) {
    INFO("round " << round);
    const int size = one_of(5, 127, 128, 129, 700, 2500);
    const Logits logits = random_logits(random, size, one_of(1U, 4U, 1U << 20));
    const Ids best = sorted_ids(logits);
    const std::vector<LogitBias> bias{{best[2], 1.5}, {size - 1, one_of(0.F, 9.F, -9.F)}};
    const std::vector<SeenToken> seen{{best[0], 0}, {best[2], 1}, {best[3], 3}};
    const Ids banned{best[1]};
    const SamplingParams params{one_of(0.1, 0.7, 1.0, 3.0),
                                one_of(0, 0, 1, 2, 5, 40, 128, 9999),
                                one_of(1.0, 0.913, 0.517, 0.0531),
                                one_of(0.0, 0.0, 0.05, 0.6, 1.0),
                                one_of(1.0, 1.25, 0.5),
                                one_of(0.0, 1.0, -2.0),
                                one_of(0.0, 0.5, -0.25)};
    const SampleJob job{
        .params = params, .random = {random()}, .bias = bias, .seen = seen, .banned = banned};
    check_draws(logits, job, reference(logits, job), 4000);
  }
}

TEST_CASE("a mask comes after bias and penalties, and before temperature, top-k and top-p") {
  std::mt19937 random(7);
  const auto one_of = [&random](auto... values) {
    return std::array{values...}[random() % sizeof...(values)];
  };
  for (int round = 0; round < 60; ++round) {
    INFO("round " << round);
    const int size = one_of(5, 64, 129, 700, 2500);
    const Logits logits = random_logits(random, size, one_of(4U, 1U << 20));
    const auto mask = random_mask(random, size, one_of(0U, 1U, 50U, 97U));
    const std::vector<LogitBias> bias{{0, 100}, {1, one_of(0.F, -9.F)}};
    const std::vector<SeenToken> seen{{2, 1}, {size - 1, 3}};
    const SamplingParams params{one_of(0.1, 1.0, 3.0), one_of(0, 1, 2, 40), one_of(1.0, 0.517),
                                one_of(0.0, 0.05), one_of(1.0, 1.25)};
    const SampleJob job{.params = params,
                        .random = {random()},
                        .bias = std::span(bias).last(one_of(0, 1, 2)),
                        .seen = seen,
                        .allowed = mask};
    check_draws(logits, job, reference(logits, job), 2000);
  }
}

TEST_CASE("under a mask, logprobs are the raw model's and forbidden logits change no pick") {
  std::mt19937 random(8);
  Logits logits = random_logits(random, 1000);
  const auto mask = random_mask(random, logits.size(), 3);
  Logits partial = logits;
  for (TokenId token = 0; token < 1000; ++token) partial[token] *= allows(mask, token);
  const Logits before = logits;
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    SampleJob job{.params = {.top_p = 0.8}, .random = {seed}, .allowed = mask};
    const TokenId token = sample(partial, job).token;
    job.top_logprobs = 3;
    REQUIRE(sample_logits(logits, job) == sample(logits, {.given = token, .top_logprobs = 3}));
    REQUIRE(logits == before);
  }
  const std::vector<std::uint64_t> nothing(mask.size());
  CHECK_FALSE(sample_logits(logits, {.allowed = nothing}));
}

TEST_CASE("each field of the key gives independent draws") {
  const Logits flat(300);
  const std::vector<double> uniform(300, 1.0 / 300);
  check_draws(flat, {}, uniform, 30'000, [](RandomKey& key) { ++key.seed; });
  check_draws(flat, {}, uniform, 30'000, [](RandomKey& key) { key.seed += 1ULL << 40; });
  check_draws(flat, {}, uniform, 30'000, [](RandomKey& key) { ++key.choice; });
  // Neighbouring seeds, choices and positions must not be shifted copies of one stream.
  check_draws(flat, {}, uniform, 30'000, [](RandomKey& key) { ++key.seed, --key.position; });
  check_draws(flat, {}, uniform, 30'000, [](RandomKey& key) { ++key.seed, ++key.choice; });
  check_draws(flat, {}, uniform, 30'000, [](RandomKey& key) { ++key.choice, ++key.position; });
}

TEST_CASE("of equal logits the lower id ranks first") {
  Logits logits(49'152);
  logits[40'000] = logits[300] = logits[301] = 1;
  CHECK(sample(logits, {.params = {.temperature = 0}}).token == 300);
  std::vector<double> expected(logits.size());
  expected[300] = expected[301] = 0.5;
  check_draws(logits, {.params = {.top_k = 2}}, expected, 300);
  check_draws(logits, {.params = {.temperature = 0.01, .top_p = 0.5}}, expected, 300);
}

TEST_CASE("alternatives are the raw model's best, and asking for them changes no token") {
  std::mt19937 random(2);
  for (const std::size_t size : {1, 7, 1000, 49'152}) {
    for (const unsigned levels : {3U, 1U << 20}) {
      const Logits logits = random_logits(random, size, levels);
      const Ids order = sorted_ids(logits);
      double mass = 0;
      for (const double logit : logits) mass += std::exp(logit);
      const auto logprob = [&](TokenId id) {
        return Approx(logits[id] - std::log(mass)).margin(1e-5);
      };

      const std::vector<LogitBias> bias{{order.back(), 11}, {order.front(), -5}};
      const std::vector<SeenToken> seen{{order.front(), 2}};
      SampleJob job{.params = {.temperature = 0.6, .top_p = 0.9, .frequency_penalty = 1},
                    .random = {size},
                    .bias = bias,
                    .seen = seen};
      const SampledToken plain = sample(logits, job);
      CHECK_FALSE(plain.logprob);
      for (const int count : {0, 1, 20}) {
        job.top_logprobs = count;
        const SampledToken asked = sample(logits, job);
        CHECK(asked.token == plain.token);
        CHECK(asked.logprob.value() == logprob(asked.token));
        REQUIRE(asked.top.size() == std::min<std::size_t>(count, size));
        for (std::size_t i = 0; i < asked.top.size(); ++i) {
          CHECK(asked.top[i].token == order[i]);
          CHECK(asked.top[i].logprob == logprob(order[i]));
        }
      }
    }
  }
}

TEST_CASE("a stop id gets its raw logprob unasked") {
  const std::vector<LogitBias> bias{{1, 100}};
  CHECK(sample({0, 0}, {.bias = bias, .stop_ids = Ids{1}}).logprob.value() ==
        Approx(std::log(0.5)));
  CHECK_FALSE(sample({0, 0}, {.bias = bias, .stop_ids = Ids{0}}).logprob);
}

TEST_CASE("the result depends on neither alignment, thread nor earlier calls") {
  std::mt19937 random(3);
  const Logits logits = random_logits(random, 5003);
  const auto run = [&logits](std::size_t offset) {
    Logits buffer(offset, infinity);
    buffer.insert(buffer.end(), logits.begin(), logits.end());
    buffer.resize(buffer.size() + 200, infinity);
    const Ids banned{5, 5002, 5};
    std::vector<SampleResult> results;
    for (std::uint32_t position = 0; position < 200; ++position) {
      results.push_back(sample_logits(std::span(buffer).subspan(offset, logits.size()),
                                      {.params = {.top_p = 0.8},
                                       .random = {7, 0, position},
                                       .banned = banned,
                                       .top_logprobs = 3}));
    }
    return results;
  };
  const auto expected = run(0);
  REQUIRE(expected.back().has_value());
  for (std::size_t offset = 1; offset < 8; ++offset) {
    auto elsewhere = std::async(std::launch::async, run, offset);
    CHECK((run(offset + 8) == expected));
    CHECK((elsewhere.get() == expected));
  }
}

TEST_CASE("a tiny temperature or top_p gives the greedy answer") {
  std::mt19937 random(4);
  for (const unsigned levels : {1U, 5U, 1U << 20}) {
    const Logits logits = random_logits(random, 49'152, levels);
    const SampledToken greedy = sample(logits, {.params = {.temperature = 0}, .top_logprobs = 5});
    CHECK(greedy.token == sorted_ids(logits)[0]);
    CHECK(std::isfinite(greedy.logprob.value()));
    for (const SamplingParams& params :
         {SamplingParams{.temperature = 1e-40}, {.top_p = 1e-9}, {.top_p = 5e-324}}) {
      for (std::uint64_t seed = 0; seed < 10; ++seed) {
        CHECK(sample(logits, {.params = params, .random = {seed}, .top_logprobs = 5}) == greedy);
      }
    }
  }
}

TEST_CASE("extreme settings still give an allowed token with finite logprobs") {
  const std::vector<SeenToken> seen{{0, 1'000'000}, {1, 1}, {2, 0}, {3, 2}};
  const Ids banned{1};
  for (const Logits& logits : {Logits{-3, 5, 0, 4}, Logits{-highest, highest, highest, -highest}}) {
    for (const double penalty : {1e-300, 1e-30, 1.0, 1e30, 1e300}) {
      for (const double temperature : {0.0, 1e-5, 1.0, 1e300}) {
        for (const float amount : {-highest, -100.F, 100.F, highest}) {
          const std::vector<LogitBias> bias{{0, amount}, {2, amount}, {3, amount}};
          const SamplingParams params{temperature, 3, 0.9, 0, penalty, 2, -2};
          const SampledToken result = sample(
              logits,
              {.params = params, .bias = bias, .seen = seen, .banned = banned, .top_logprobs = 4});
          REQUIRE((result.token == 0 || result.token == 2 || result.token == 3));
          REQUIRE(std::isfinite(result.logprob.value()));
          REQUIRE(std::isfinite(result.top.back().logprob));
        }
      }
    }
  }
  const std::vector<SeenToken> second{{1, 0}};
  CHECK(sample({9, 1}, {.params = {.repetition_penalty = 1e-30}, .seen = second}).token == 1);
  CHECK(sample({-90, -1}, {.params = {.repetition_penalty = 1e30}, .seen = second}).token == 0);
}

TEST_CASE("broken logits, or no allowed token, give no result") {
  for (const float bad : {std::nanf(""), infinity, -infinity}) {
    for (std::size_t place = 0; place < 300; ++place) {
      Logits logits(300);
      logits[place] = bad;
      REQUIRE_FALSE(sample_logits(logits, {}));
      REQUIRE_FALSE(sample_logits(logits, {.given = 1}));
    }
  }
  Logits two{1, 2};
  CHECK_FALSE(sample_logits(two, {.banned = Ids{0, 1}}));
  CHECK_FALSE(sample_logits({}, {}));
}

}  // namespace
}  // namespace troupe
