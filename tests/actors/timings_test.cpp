// Delays are injected through a clock that moves only when told to, so nothing here is timed.

#include <catch2/catch.hpp>
#include <future>
#include <numeric>

#include "actors/request/choice.hpp"
#include "tests/actors/client.hpp"
#include "tests/actors/toy_model.hpp"

namespace troupe::testing {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;
using Codes = std::vector<std::string>;

Request exactly(int tokens, std::string prompt = "a") {
  return {.prompt = std::move(prompt), .max_tokens = tokens, .ignore_eos = true};
}

/// Lets steps run one at a time, each after the client has the last one's token.
void step_through(ToyModel& toy, Client& client, int tokens) {
  for (int token = 1; token <= tokens; ++token) {
    toy.steps.release();
    client.wait_for_tokens(token);
  }
}

double ms(Client& client, Phase phase) {
  const Timings timings = client.completed().timings;
  const auto& spent = timings.phases.spent;
  CHECK(std::accumulate(spent.begin(), spent.end(), Duration{}) == timings.total);
  return to_ms(timings.phases[phase]);
}

TEST_CASE("an unremarkable request has exact timings and no note") {
  ToyModel toy;
  toy.tokenize_time = 7ms;
  toy.gated = true;
  const auto engine = toy.start();
  Client client(*engine, {.id = "first", .prompt = "stuvw"});
  step_through(toy, client, 4);
  const Timings timings = client.completed().timings;
  CHECK(timings.ttft == 7ms + 15ms);
  CHECK(timings.tpot == 11ms);
  CHECK(timings.total == 7ms + 15ms + 3 * 11ms);
  CHECK(ms(client, Phase::prepare) == 7);
  CHECK(ms(client, Phase::prefill) == 15);
  CHECK(ms(client, Phase::decode) == 33);
  CHECK(client.note_codes().empty());

  CHECK(metric(*engine, "vllm:time_to_first_token_seconds_sum") == Approx(0.022));
  CHECK(metric(*engine, "vllm:request_time_per_output_token_seconds_sum") == Approx(0.011));
  CHECK(metric(*engine, "vllm:inter_token_latency_seconds_count") == 3);
  CHECK(metric(*engine, "vllm:request_prefill_time_seconds_sum") == Approx(0.015));
  CHECK(metric(*engine, "vllm:request_inference_time_seconds_sum") == Approx(0.048));
  CHECK(metric(*engine, "troupe:phase_seconds_total", "decode") == Approx(0.033));
  CHECK(metric(*engine, "troupe:requests_within_target_total") == 1);

  std::promise<std::optional<json::Value>> record;
  engine->find_record("first", [&](auto found) { record.set_value(std::move(found)); });
  CHECK(record.get_future().get().value()["timings"] == to_json(timings));
}

TEST_CASE("one token has no TPOT, in the reply or the histogram") {
  ToyModel toy;
  const auto engine = toy.start();
  CHECK_FALSE(Client(*engine, exactly(1)).completed().timings.tpot);
  CHECK(metric(*engine, "vllm:time_to_first_token_seconds_count") == 1);
  CHECK(metric(*engine, "vllm:request_time_per_output_token_seconds_count") == 0);
}

TEST_CASE("TPOT counts tokens when a step brings several") {
  ToyModel toy;
  const auto engine = toy.start();
  const Request request;
  Choice choice(0, 1, request, engine->model());
  choice.take({.tokens = {{'a'}}}, TimePoint(100ms));
  choice.take({.tokens = {{'b'}, {'c'}, {'d'}, {'e'}}}, TimePoint(120ms));
  CHECK(choice.timings(TimePoint(120ms)).tpot == 5ms);
}

TEST_CASE("time in a sink is overhead") {
  ToyModel toy;
  const auto engine = toy.start();
  std::promise<Timings> timings;
  engine->submit(exactly(1), [&](const Event& event) {
    if (std::holds_alternative<Delta>(event)) toy.clock->advance(40ms);
    if (const auto* end = std::get_if<Completed>(&event)) timings.set_value(end->timings);
  });
  CHECK(timings.get_future().get().phases[Phase::overhead] == 40ms);
}

TEST_CASE("early_eos gives the probability, and names a raw prompt to a chat model") {
  ToyModel toy;
  toy.is_chat_model = GENERATE(false, true);
  const auto engine = toy.start();
  Client raw(*engine, {.prompt = "z"});
  REQUIRE(raw.note_codes() == Codes{"early_eos"});
  const std::string message = raw.completed().timings.notes[0].message;
  CHECK_THAT(message, Contains("75%") && Contains("min_tokens"));
  CHECK(Contains("/v1/chat/completions").match(message) == toy.is_chat_model);
  if (!toy.is_chat_model) return;

  Client chat(*engine, {.prompt = Conversation{.messages = {json::Object{{"content", "z"}}}}});
  CHECK_THAT(chat.completed().timings.notes.at(0).message, !Contains("raw prompt"));
}

TEST_CASE("truncated says which limit cut the reply") {
  ToyModel toy;
  toy.page_count = 2;
  const auto engine = toy.start();
  Client by_request(*engine, {.prompt = "a", .max_tokens = 2});
  REQUIRE(by_request.note_codes() == Codes{"truncated"});
  CHECK_THAT(by_request.completed().timings.notes[0].message, Contains("max_tokens"));
  Client by_context(*engine, {.prompt = "a"});
  REQUIRE(by_context.note_codes() == Codes{"truncated"});
  CHECK_THAT(by_context.completed().timings.notes[0].message, Contains("context of 8 tokens"));
}

/// Both requests are with the scheduler before the first step runs.
struct Pair {
  Pair(ToyModel& toy, EngineOptions options, Request first_request, Request second_request)
      : engine((toy.gated = true, toy.start(std::move(options)))),
        first(*engine, std::move(first_request)),
        second((first.wait_until_admitted(), *engine), std::move(second_request)) {
    second.wait_until_admitted();
    while (metric(*engine, "vllm:num_requests_waiting") == 0) continue;
    toy.open_gate();
    first.completed();
    second.completed();
  }

  std::unique_ptr<Engine> engine;
  Client first;
  Client second;
};

TEST_CASE("waiting for a place is queue time") {
  ToyModel toy;
  Pair pair(toy, {.max_num_seqs = 1}, exactly(50), exactly(50));
  CHECK(ms(pair.second, Phase::queue) == 50 * 11);
  CHECK(pair.second.note_codes() == Codes{"queued"});
}

TEST_CASE("another's long prompt is interference, and its own is long_prompt") {
  ToyModel toy;
  Pair pair(toy, {}, exactly(60), exactly(1, std::string(1500, 'b')));
  CHECK(ms(pair.first, Phase::interference) == Approx(1500).epsilon(0.15));
  CHECK(pair.first.note_codes() == Codes{"interference"});
  CHECK(pair.second.note_codes() == Codes{"long_prompt"});
}

TEST_CASE("waiting for the request's own prompts is prefill") {
  ToyModel toy;
  const auto engine = toy.start();
  Request request = exactly(3, std::string(1200, 'a'));
  if (GENERATE(true, false)) {
    request.n = 3;
  } else {
    request.more_prompts = {std::string(600, 'b'), "c"};
  }
  Client client(*engine, request);
  CHECK(ms(client, Phase::queue) + ms(client, Phase::interference) == 0);
  CHECK(client.completed().timings.cached_tokens == 0);
  CHECK(client.note_codes() == Codes{"long_prompt"});
}

TEST_CASE("the time that a caller held a request is queue time") {
  ToyModel toy;
  const auto engine = toy.start();
  Request request = exactly(1);
  request.received_at = toy.clock->now();
  toy.clock->advance(request.held_for = 2s);
  Client client(*engine, request);
  CHECK(ms(client, Phase::queue) == 2000);
}

TEST_CASE("giving up pages is preempted time") {
  ToyModel toy;
  toy.page_count = 16;
  Pair pair(toy, {}, exactly(60), exactly(60, "b"));
  CHECK(ms(pair.second, Phase::preempted) >= 25 * 11);
  CHECK(pair.second.note_codes() == Codes{"preempted"});
  CHECK(pair.second.completed().usage.completion_tokens == 60);
  CHECK(ms(pair.first, Phase::preempted) == 0);
}

TEST_CASE("waiting for the reader is client time") {
  ToyModel toy;
  const auto engine = toy.start({.stream_credit = 4});
  Request request = exactly(6);
  request.paced = true;
  Client client(*engine, request);
  client.wait_for_tokens(4);
  toy.clock->advance(3s);
  client.handle.acknowledge(0, 4);
  CHECK(ms(client, Phase::client) == 3000);
  CHECK(client.note_codes() == Codes{"slow_client"});
}

TEST_CASE("guesses show in the timings, a note and the metrics") {
  ToyModel toy;
  toy.speculate = true;
  toy.queues_work = GENERATE(false, true);
  const auto engine = toy.start();
  Client client(*engine, exactly(300));
  const Timings timings = client.completed().timings;
  CHECK(timings.accepted_tokens == 300 - toy.steps_run);
  CHECK(timings.drafted_tokens == timings.accepted_tokens);
  CHECK(ms(client, Phase::decode) == 10 * (toy.steps_run - 1) + 299);
  CHECK(client.note_codes() == Codes{"speculated"});
  CHECK(metric(*engine, "vllm:spec_decode_num_draft_tokens_total") == timings.drafted_tokens);
  CHECK(metric(*engine, "vllm:spec_decode_num_accepted_tokens_total") == timings.accepted_tokens);
}

TEST_CASE("memory_bound is noted only near the measured rate") {
  ToyModel toy;
  const auto [rate, text] = GENERATE(table<double, std::string>(
      {{40e9, ""}, {10e9, "100 MB, at 91% of"}, {5e9, "100% of this machine's measured 9.1"}}));
  toy.device.read_bytes_per_second = rate;
  const auto engine = toy.start();
  Client client(*engine, exactly(120));
  REQUIRE(client.note_codes() == (text.empty() ? Codes{} : Codes{"memory_bound"}));
  if (!text.empty()) CHECK_THAT(client.completed().timings.notes[0].message, Contains(text));
}

}  // namespace
}  // namespace troupe::testing
