#include <catch2/catch.hpp>
#include <future>

#include "tests/actors/client.hpp"
#include "tests/actors/toy_model.hpp"

namespace troupe::testing {
namespace {

using Catch::Contains;

/// It never ends by itself: after 'z' it goes on with 'a'.
Request endless(std::string prompt, int max_tokens = 1000) {
  return {.prompt = std::move(prompt), .max_tokens = max_tokens, .min_tokens = max_tokens};
}

TEST_CASE("a request is admitted, streams a delta a step, and completes") {
  ToyModel toy;
  const auto engine = toy.start();
  Client client(*engine, {.prompt = "uvw"});
  CHECK(client.text() == "xyz");
  CHECK(client.finish().reason == FinishReason::stop);
  CHECK(client.completed().usage.prompt_tokens == 3);
  CHECK(client.completed().usage.completion_tokens == 4);
  CHECK(std::get<Admitted>(client.events().front()).prompts.at(0) ==
        std::vector<TokenId>{'u', 'v', 'w'});
  CHECK(client.events().size() == 6);
}

TEST_CASE("a list of prompts is one request, whose choices go on through the list") {
  ToyModel toy;
  const auto engine = toy.start({.max_num_seqs = 1, .max_queued = 1});
  Client client(*engine, {.prompt = "x", .more_prompts = {"vw"}, .n = 2});
  CHECK(std::vector{client.text(0), client.text(1), client.text(2), client.text(3)} ==
        std::vector<std::string>{"yz", "yz", "xyz", "xyz"});
  CHECK(client.completed().usage.prompt_tokens == 3);
  CHECK(client.completed().usage.completion_tokens == 14);
  CHECK(metric(*engine, "troupe:requests_total", "finished") == 1);
}

TEST_CASE("each way to stop gives its own text and reason") {
  using Reason = decltype(Finish::stop_reason);
  const auto [request, text, reason] = GENERATE(table<Request, std::string, Reason>({
      {{.prompt = "a", .stop = {"de"}}, "bc", "de"},
      {{.prompt = "a", .stop = {"de"}, .include_stop_str_in_output = true}, "bcde", "de"},
      {{.prompt = "a", .stop_token_ids = {'d'}}, "bc", TokenId{'d'}},
      {{.prompt = "a", .max_tokens = 3, .stop = {"de"}}, "bcd", {}},
      {{.prompt = "w", .stop = {"z!"}}, "xyz", {}},
      {{.prompt = "w", .min_tokens = 4, .stop = {"y", "c"}}, "xyzab", "c"},
      {{.prompt = "y", .max_tokens = 3, .ignore_eos = true}, "za", {}},
      {{.prompt = "y", .max_tokens = 3, .ignore_eos = true, .skip_special_tokens = false},
       "z<end>a",
       {}},
      {{.prompt = "a", .max_tokens = 0}, "", {}},
  }));
  ToyModel toy;
  toy.queues_work = GENERATE(false, true);
  const auto engine = toy.start();
  Client client(*engine, request);
  CHECK(client.text() == text);
  CHECK(client.finish().stop_reason == reason);
}

TEST_CASE("penalties see the prompt or only the output, as each is defined") {
  ToyModel toy;
  const auto engine = toy.start();
  // The bias puts 'q' one below the next letter, whose logit is 0.
  const auto reply = [&](SamplingRequest sampling) {
    sampling.logit_bias = {{'q', 99}};
    return Client(*engine, {.prompt = "qa", .sampling = sampling, .max_tokens = 1}).text();
  };
  CHECK(reply({.presence_penalty = -2}) == "b");
  Client repeated(*engine, {.prompt = "p",
                            .sampling = {.presence_penalty = -2, .logit_bias = {{'q', 99}}},
                            .max_tokens = 3});
  CHECK(repeated.text() == "qqq");
  Client from_prompt(*engine,
                     {.prompt = "ba",
                      .sampling = {.repetition_penalty = 4, .logit_bias = {{'b', -0.5}, {'q', 99}}},
                      .max_tokens = 1});
  CHECK(from_prompt.text() == "q");
}

TEST_CASE("a field out of range is refused by name, before admission") {
  const auto [request, param] = GENERATE(table<Request, std::string>({
      {{.prompt = ""}, "prompt"},
      {{.prompt = std::vector<TokenId>{257}}, "prompt"},
      {{.prompt = std::vector<TokenId>{-1}}, "prompt"},
      {{.prompt = std::string(2048, 'a')}, "prompt"},
      {{.prompt = Conversation{}}, "messages"},
      {{.prompt = "a", .sampling = {.temperature = NAN}}, "temperature"},
      {{.prompt = "a", .sampling = {.top_k = -2}}, "top_k"},
      {{.prompt = "a", .sampling = {.top_p = 1.5}}, "top_p"},
      {{.prompt = "a", .sampling = {.repetition_penalty = 0}}, "repetition_penalty"},
      {{.prompt = "a", .sampling = {.logit_bias = {{257, 1}}}}, "logit_bias"},
      {{.prompt = "a", .n = 0}, "n"},
      {{.prompt = "a", .more_prompts = {"b", ""}}, "prompt"},
      {{.prompt = "a", .more_prompts = std::vector<Prompt>(16, "b"), .n = 128}, "prompt"},
      {{.prompt = "a",
        .more_prompts = {"b", "c"},
        .n = 128,
        .stop = std::vector(64, std::string(1024, 's'))},
       "prompt"},
      {{.prompt = "a", .max_tokens = 2048}, "max_tokens"},
      {{.prompt = "a", .max_tokens = INT32_MAX}, "max_tokens"},
      {{.prompt = "a", .max_tokens = 2, .min_tokens = 3}, "min_tokens"},
      {{.prompt = "a", .stop = {""}}, "stop"},
      {{.prompt = "a", .stop_token_ids = {999}}, "stop_token_ids"},
      {{.prompt = "a", .top_logprobs = 21}, "top_logprobs"},
  }));
  ToyModel toy;
  const auto engine = toy.start();
  Client client(*engine, request);
  CHECK(client.error().kind == RequestError::Kind::invalid);
  CHECK(client.error().param == param);
  CHECK(client.events().size() == 1);
}

TEST_CASE("a paced stream runs no further than its credit") {
  ToyModel toy;
  toy.queues_work = GENERATE(false, true);
  const auto engine = toy.start({.stream_credit = 8});
  Request request = endless("a", 12);
  request.paced = true;
  Client paced(*engine, request);
  paced.wait_for_tokens(8);
  Client(*engine, endless("a", 20)).completed();
  CHECK(paced.events().size() == 1 + 8);
  paced.handle.acknowledge(0, 4);
  CHECK(paced.text() == "bcdefghijklm");
}

TEST_CASE("cancel, refusal and scrape do not wait for a step, and each request counts once") {
  ToyModel toy;
  toy.gated = true;
  const auto engine = toy.start({.max_num_seqs = 1, .max_queued = 1});
  Client running(*engine, endless("a"));
  running.wait_until_admitted();
  Client queued(*engine, endless("b"));
  queued.wait_until_admitted();
  CHECK(Client(*engine, endless("c")).error().kind == RequestError::Kind::overloaded);
  for (Client* client : {&queued, &running}) {
    client->handle.cancel();
    CHECK(client->finish().reason == FinishReason::cancelled);
  }
  CHECK(metric(*engine, "troupe:requests_total", "aborted") == 2);
  CHECK(toy.steps_run == 0);

  toy.open_gate();
  CHECK(Client(*engine, {.prompt = "y"}).text() == "z");
  CHECK(toy.steps_run == 1 + 2);
  CHECK(metric(*engine, "troupe:requests_total", "finished") == 1);
  CHECK(metric(*engine, "troupe:requests_total", "refused") == 1);
  CHECK(metric(*engine, "troupe:requests_total", "aborted") == 2);
  CHECK(metric(*engine, "vllm:generation_tokens_total") == 2);
  for (const char* gauge :
       {"vllm:num_requests_running", "vllm:num_requests_waiting", "vllm:kv_cache_usage_perc"}) {
    CHECK(metric(*engine, gauge) == 0);
  }
}

TEST_CASE("a request's fault stays in that request") {
  ToyModel toy;
  toy.queues_work = GENERATE(false, true);
  toy.gated = true;
  const auto engine = toy.start();
  Client bystander(*engine, {.prompt = "a"});
  Client not_finite(*engine, {.prompt = "?"});
  std::promise<RequestError> sink_failure;
  engine->submit(endless("a"), [&](const Event& event) {
    if (const auto* failed = std::get_if<Failed>(&event)) sink_failure.set_value(failed->error);
    if (std::holds_alternative<Delta>(event)) throw std::runtime_error("the sink is broken");
  });
  toy.open_gate();
  CHECK(not_finite.error().code == "generation_failed");
  CHECK(sink_failure.get_future().get().message == "the sink is broken");
  CHECK(bystander.text() == "bcdefghijklmnopqrstuvwxyz");
  CHECK(engine->ready());
}

TEST_CASE("a device's failure ends open requests, and the engine") {
  ToyModel toy;
  toy.queues_work = GENERATE(false, true);
  std::promise<std::string> reason;
  const auto engine = toy.start({.on_failure = [&](auto& why) { reason.set_value(why); }});
  Request stalled = endless("a");
  stalled.paced = true;
  Client open(*engine, stalled);
  open.wait_for_tokens(1);
  Client fatal(*engine, {.prompt = "!"});
  CHECK_THAT(reason.get_future().get(), Contains("executor") && Contains("the device is lost"));
  CHECK(open.error().code == "engine_failed");
  CHECK_THAT(open.error().message, Contains("the device is lost"));
  CHECK(fatal.error().code == "engine_failed");
  CHECK_FALSE(engine->ready());
  CHECK(Client(*engine, {.prompt = "a"}).error().kind == RequestError::Kind::unavailable);
}

TEST_CASE("an engine that is destroyed has ended every request exactly once") {
  ToyModel toy;
  toy.queues_work = GENERATE(false, true);
  for (int round = 0; round < 20; ++round) {
    auto engine = toy.start({.stream_credit = 4});
    Request stalled = endless("a");
    stalled.paced = true;
    std::atomic<int> endings = 0;
    for (int count = 0; count < round; ++count) {
      engine->submit(stalled,
                     [&](const Event& event) { endings += std::holds_alternative<Failed>(event); });
      engine->tokenize("abc", std::nullopt, [&](const Engine::Tokenized&) { ++endings; });
    }
    engine.reset();
    CHECK(endings == 2 * round);
  }
}

}  // namespace
}  // namespace troupe::testing
