// The scheduler and the executor together: two steps in flight, and guesses.

#include <catch2/catch.hpp>
#include <random>

#include "tests/actors/rig.hpp"

namespace troupe::testing {
namespace {

using namespace std::chrono_literals;

const std::string pangram = "the quick brown fox jumps over a lazy dog; th";

/// A device on which tokens are nearly free.
RigOptions like_a_gpu() {
  return {.steps_in_flight = 2,
          .max_step_tokens = 2048,
          .step_time = 5ms,
          .token_time = 25us,
          .turnaround = 200us};
}

SequenceSpec random_spec(std::mt19937& random) {
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  std::string prompt = below(8) == 0 ? "?" : "";
  for (int size = 1 + below(30); size > 0; --size) prompt += static_cast<char>('a' + below(4));
  SequenceSpec spec = Rig::spec(prompt, below(50));
  SamplingSpec& sampling = spec.sampling;
  sampling = {.params = {.temperature = below(3) * 0.6}, .seed = random()};
  if (below(4) == 0) sampling.params.repetition_penalty = 1.5;
  if (below(3) == 0) sampling.params.frequency_penalty = 0.5;
  if (below(3) == 0) sampling.top_logprobs = below(3);
  if (below(2) == 0) sampling.stop_ids = {Rig::end_token, 'd'};
  if (below(2) == 0) sampling.min_tokens = below(spec.max_tokens + 1);
  if (below(4) == 0) spec.credit = 1 + below(6);
  spec.score_prompt = sampling.top_logprobs && below(2) == 0;
  const std::array patterns{"[a-z]*", "([a-d]{2,7}(e|, key: ))+", "[a-c]{9}={20}[a-z]{3,20}",
                            "(ab|a[c-f]xyz|[b-d]+\\.){6}", "[a-d]{1,12}"};
  if (below(2) == 0) Rig::constrain(spec, patterns[below(5)]);
  return spec;
}

TEST_CASE("neither guesses nor a second step in flight change a token, a logprob or an end") {
  const int steps_in_flight = GENERATE(1, 2);
  const bool speculate = GENERATE(false, true);
  std::map<std::string, int> met;
  for (unsigned seed = 0; seed < 60; ++seed) {
    CAPTURE(steps_in_flight, speculate, seed);
    std::mt19937 random(seed);
    Rig alone({});
    Rig crowded({.steps_in_flight = steps_in_flight,
                 .speculate = speculate,
                 .page_count = seed % 2 == 0 ? 24 : 200,
                 .max_rows = 1 + static_cast<int>(seed % 5),
                 .max_step_tokens = seed % 3 == 0 ? 7 : 64,
                 .mask_budget = seed % 4 == 0 ? 1 : 250'000,
                 .token_time = 100us});
    for (int count = 0; count < 8; ++count) {
      const SequenceSpec spec = random_spec(random);
      alone.add(spec);
      alone.run();
      crowded.add(spec);
      for (auto turns = random() % 60; turns > 0; --turns) {
        random() % 2 == 0 ? crowded.turn_scheduler() : crowded.turn_executor();
      }
      if (random() % 8 == 0) crowded.cancel(random() % (count + 1));
    }
    crowded.run();
    for (auto& [id, expected] : alone.replies) {
      const Rig::Reply& reply = crowded.replies.at(id);
      if (reply.end == SequenceEnd::cancelled) {
        expected.tokens.resize(std::min(expected.tokens.size(), reply.tokens.size()));
      } else {
        REQUIRE(reply.end == expected.end);
      }
      REQUIRE(reply.tokens == expected.tokens);
      met["failures"] += reply.end == SequenceEnd::failed;
      met["stop tokens"] += reply.end == SequenceEnd::stop_token;
      met["preemptions"] += reply.account.preemptions;
      if (!speculate) continue;
      met["right guesses"] += reply.account.accepted_tokens;
      met["wrong guesses"] += reply.account.drafted_tokens - reply.account.accepted_tokens;
    }
    if (steps_in_flight == 2) met["rows that ran ahead"] += crowded.rows_run_ahead;
  }
  for (const auto& [situation, times] : met) {
    CAPTURE(situation);
    CHECK(times > 10);
  }
}

TEST_CASE("with two steps in flight the device never idles, and each step is timed alone") {
  Rig rig(like_a_gpu());
  const SequenceId id = rig.add(Rig::spec("~abc", 50));
  rig.run();
  CHECK(rig.steps == 50);
  CHECK(rig.rows_run_ahead == 49);
  CHECK(rig.step_durations == 50 * 5ms + 53 * 25us);
  CHECK(rig.elapsed() == rig.step_durations + 200us);
  CHECK(rig.replies[id].account.timeline.phases()[Phase::decode] == 49 * 5025us);
}

TEST_CASE("a row that cannot run ahead gets every step, beside rows that could") {
  Rig rig(like_a_gpu());
  rig.add(Rig::spec("~abc", 100));
  SequenceSpec guided = Rig::spec("~def", 30);
  Rig::constrain(guided, "[a-z]*");
  const Rig::Reply& reply = rig.replies[rig.add(guided)];
  rig.run();
  CHECK(reply.last_step - reply.first_step == 29);
  CHECK(rig.rows_run_ahead > 60);
}

TEST_CASE("a GPU reads a long prompt in full steps from the start, or keeps a tight target") {
  RigOptions options = like_a_gpu();
  options.page_count = 4096;
  options.tpot_target_ms = GENERATE(100, 10);
  Rig rig(options);
  const SequenceId stream = rig.add(Rig::spec("~abc", 60));
  const SequenceId prompt = rig.add(Rig::spec("~" + std::string(5999, 'x'), 1));
  rig.run();
  // 2,047 tokens fit a step, and 199 fit 10 ms.
  const int steps = rig.replies[prompt].last_step - rig.replies[stream].first_step;
  CHECK(steps == (options.tpot_target_ms == 100 ? Approx(4).margin(1) : Approx(32).margin(3)));
}

/// How much sooner `streams` sequences end with guesses than without.
double speed_up(RigOptions options, const std::string& prompt, int streams, double temperature,
                const std::string& regex = "") {
  std::array<double, 2> seconds{};
  for (const bool speculate : {false, true}) {
    options.speculate = speculate;
    Rig rig(options);
    for (int stream = 0; stream < streams; ++stream) {
      SequenceSpec spec = Rig::spec(prompt, 200);
      spec.sampling.params.temperature = temperature;
      spec.sampling.seed = stream;
      if (!regex.empty()) Rig::constrain(spec, regex);
      rig.add(spec);
    }
    rig.run();
    seconds[speculate] = to_seconds(rig.elapsed());
  }
  return seconds[0] / seconds[1];
}

TEST_CASE("guesses speed up a copy, also under a grammar and with two steps in flight") {
  // With every guess right and none refused, a token would cost 2 ms instead of 14.
  CHECK(speed_up({}, pangram, 1, 0) > 4);
  CHECK(speed_up({}, pangram, 1, 0, "[a-z ;]*") > 4);
  CHECK(speed_up(like_a_gpu(), pangram, 1, 0) > 10);
  CHECK(speed_up(like_a_gpu(), pangram, 8, 0) > 10);
}

TEST_CASE("guesses that fail cost under 3%, alone and in a full batch") {
  const int streams = GENERATE(1, 16);
  CHECK(speed_up({}, "~" + pangram, streams, 1) > 0.97);
  CHECK(speed_up(like_a_gpu(), "~" + pangram, streams, 1) > 0.97);
}

TEST_CASE("guesses leave a new prompt its part of a small step") {
  RigOptions options = like_a_gpu();
  options.speculate = true;
  options.steps_in_flight = 1;
  options.max_step_tokens = 32;
  Rig rig(options);
  rig.add(Rig::spec(pangram, 2000));
  while (rig.steps < 20) REQUIRE((rig.turn_scheduler() || rig.turn_executor()));
  const SequenceId late = rig.add(Rig::spec("twenty other letters", 1));
  rig.run();
  CHECK(rig.replies.at(late).first_step <= 24);
}

TEST_CASE("min_tokens runs out in the middle of a row of guesses") {
  const int min_tokens = GENERATE(range(8, 16));
  Rig rig({.speculate = true});
  SequenceSpec spec = Rig::spec(pangram, 40);
  spec.sampling.bias = {{Rig::end_token, 100}};
  spec.sampling.stop_ids = {Rig::end_token};
  spec.sampling.min_tokens = min_tokens;
  if (GENERATE(false, true)) Rig::constrain(spec, "[a-z ;]*");
  const Rig::Reply& reply = rig.replies[rig.add(spec)];
  rig.run();
  CHECK(std::ssize(reply.tokens) == min_tokens + 1);
  CHECK(reply.account.accepted_tokens > 0);
}

TEST_CASE("a sequence with nothing to guess still runs ahead") {
  RigOptions options = like_a_gpu();
  options.speculate = true;
  Rig rig(options);
  rig.add(Rig::spec("~", 400));
  rig.run();
  CHECK(rig.rows_run_ahead > 300);
}

TEST_CASE("long forced text takes few steps when the target leaves time for it") {
  const auto [target_ms, steps] = GENERATE(table<double, int>({{1000, 3}, {1, 17}}));
  Rig rig({.tpot_target_ms = target_ms});
  SequenceSpec spec = Rig::spec("a", 300);
  Rig::constrain(spec, "={256}[a-z]");
  rig.add(spec);
  rig.run();
  CHECK(rig.steps == steps);
}

}  // namespace
}  // namespace troupe::testing
