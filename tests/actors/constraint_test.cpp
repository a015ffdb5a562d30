// Requests with a constraint, on a toy model that would rather go on with the alphabet.

#include <catch2/catch.hpp>
#include <deque>
#include <numeric>
#include <thread>

#include "tests/actors/client.hpp"
#include "tests/actors/toy_model.hpp"
#include "text/json/parse.hpp"

namespace troupe::testing {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;
using grammar::Constraint;

std::shared_ptr<const Constraint> regex(std::string pattern) {
  return std::make_shared<Constraint>(
      Constraint{.kind = Constraint::Kind::regex, .text = std::move(pattern), .field = "pattern"});
}

std::vector<SampledToken> without_logprobs(std::vector<SampledToken> tokens) {
  for (SampledToken& token : tokens) token = {.token = token.token, .forced = token.forced};
  return tokens;
}

TEST_CASE("forced text takes no step of its own, and a whole output needs no end token") {
  ToyModel toy;
  const auto engine = toy.start();
  Client client(*engine, {.prompt = "a", .constraint = regex("key: [a-z]{2}, other: [x-z]; done")});
  CHECK(client.text() == "key: ab, other: x; done");
  CHECK(client.finish().reason == FinishReason::stop);
  CHECK(client.completed().usage.completion_tokens == 23);
  CHECK(client.completed().timings.forced_tokens == 20);
  CHECK(client.note_codes().empty());
  CHECK(toy.steps_run == 4);  // The prompt, and one for each pick.
  CHECK(metric(*engine, "troupe:grammar_forced_tokens_total") == 20);
}

TEST_CASE("no forced token is sent before the prompt is computed") {
  ToyModel toy;
  const auto engine = toy.start();
  Client client(*engine, {.prompt = std::string(600, 'a'), .constraint = regex("fixed")});
  CHECK(client.text() == "fixed");
  CHECK(client.completed().timings.ttft ==
        toy.steps_run.load() * toy.step_time + 600 * toy.token_time);
}

TEST_CASE("each way to end under a grammar") {
  constexpr FinishReason stop = FinishReason::stop;
  constexpr FinishReason length = FinishReason::length;
  auto [pattern, request, text, reason] =
      GENERATE_COPY(table<std::string, Request, std::string, FinishReason>({
          {"", {}, "", stop},
          {"[a-z]*", {}, "xyz", stop},
          {"[a-z]{5,}", {}, "xyzabcdefghijklmnopqrstuvwxyz", stop},
          {"[a-z]{2,5}", {.ignore_eos = true}, "xyzab", stop},
          {"[a-z]*", {.max_tokens = 5, .ignore_eos = true}, "xyzab", length},
          {"[a-z]{2,5}", {.min_tokens = 4}, "xyzab", stop},
          {"[a-z]{2}", {.min_tokens = 9}, "xy", stop},
          {"abcdef", {.max_tokens = 4}, "abcd", length},
          {"abcdef", {.max_tokens = 6}, "abcdef", stop},
          {"abcdef", {.max_tokens = 0}, "", length},
          {"[a-z]bcdef[a-z]", {.stop = {"de"}}, "xbc", stop},
          {"[a-z]+", {.stop_token_ids = {'y'}}, "x", stop},
          {"[a-z]{3}", {.stop_token_ids = {'y'}}, "xab", stop},
          {"a;[;:]b", {.stop_token_ids = {';', ':'}}, "a;:b", stop},
          {"[a-z]{2}", {.sampling = {.logit_bias = {{'0', 100}, {'x', -100}}}}, "ab", stop},
          {"<[a-z]>", {.sampling = {.logit_bias = {{'<', -100}, {256, 100}}}}, "<a>", stop},
          {"[a-z][#%]?", {.ignore_eos = true}, "x", stop},
      }));
  request.prompt = "w";
  request.constraint = regex(pattern);
  request.top_logprobs = GENERATE(std::optional<int>(), std::optional(1));
  CAPTURE(pattern, request.top_logprobs.has_value());
  ToyModel toy;
  const auto engine = toy.start();
  Client client(*engine, request);
  CHECK(client.text() == text);
  CHECK(client.finish().reason == reason);
  const Completed end = client.completed();
  CHECK(end.timings.forced_tokens <= end.usage.completion_tokens);
}

TEST_CASE("forced tokens stop at the end of the context, and the note says what that means") {
  ToyModel toy;
  toy.page_count = 4;
  const auto engine = toy.start();
  Client client(*engine, {.prompt = "abcdef", .constraint = regex("x{40}")});
  CHECK(client.text() == std::string(10, 'x'));
  CHECK(client.note_codes() == std::vector<std::string>{"truncated"});
  CHECK_THAT(client.completed().timings.notes.at(0).message, Contains("incomplete"));
}

TEST_CASE("forced tokens wait for credit") {
  ToyModel toy;
  const auto engine = toy.start({.stream_credit = 4});
  const auto logprobs = GENERATE(std::optional<int>(), std::optional(0));
  Client paced(
      *engine,
      {.prompt = "a", .constraint = regex("x{30}"), .top_logprobs = logprobs, .paced = true});
  paced.wait_for_tokens(1);
  Client(*engine, {.prompt = "a"}).completed();
  paced.handle.cancel();
  CHECK(paced.text() == "xxxx");
}

TEST_CASE("forced tokens count for penalties and for the random position") {
  ToyModel toy;
  const auto engine = toy.start();
  const SamplingRequest penalised{.presence_penalty = 1};
  CHECK(Client(*engine, {.prompt = "a", .sampling = penalised, .constraint = regex("0[01]")})
            .text() == "01");
  // Digits are all equally likely, so a draw alone decides.
  const auto digits = [&](const char* pattern) {
    const SamplingRequest seeded{.temperature = 1, .seed = 5};
    return Client(*engine, {.prompt = "a", .sampling = seeded, .constraint = regex(pattern)})
        .text();
  };
  CHECK(digits("xxx[0-9]{9}").substr(3) == digits("[0-9]{12}").substr(3));
}

TEST_CASE("forced tokens carry the raw model's logprobs, and still share steps") {
  ToyModel toy;
  const auto engine = toy.start();
  Client client(*engine, {.prompt = "w", .constraint = regex("xyzaq[0-9]"), .top_logprobs = 1});
  const std::vector<SampledToken> tokens = client.tokens();
  const std::vector<double> expected{0, 0, 0, std::log(0.25), -100, -100};
  REQUIRE(tokens.size() == expected.size());
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    CHECK(tokens[index].logprob.value() == Approx(expected[index]).margin(1e-5));
  }
  CHECK(tokens[4].top.at(0).token == 'b');
  CHECK(toy.steps_run == 2);
  CHECK(client.completed().timings.forced_tokens == 5);
  CHECK(client.completed().timings.drafted_tokens == 0);
}

TEST_CASE("constrained replies are the same under preemption, a tiny budget and logprobs") {
  const std::vector<std::string> patterns{"(k{3,9}[0-9]{1,3};|[a-f]{2}-{20}){2,3}",
                                          "[a-y]{4}={40}[A-Z]{2,9}", "(ab|a[0-9]xyz|[p-t]+\\.){6}"};
  const auto request = [&](int index) -> Request {
    return {.prompt = std::string(5 + index, 'c'),
            .sampling = {.temperature = 60, .frequency_penalty = 1, .seed = index},
            .constraint = regex(patterns[index % 3]),
            .max_tokens = 90};
  };
  ToyModel roomy;
  const auto alone = roomy.start();
  ToyModel tight;
  tight.page_count = 30;
  tight.gated = true;
  tight.queues_work = tight.speculate = GENERATE(false, true);
  const auto crowded = tight.start({.tpot_target_ms = 0.001, .mask_budget_per_step = 1});
  std::deque<Client> clients;
  for (int index = 0; index < 12; ++index) {
    Request asked = request(index);
    if (index % 2 == 1) asked.top_logprobs = 0;
    clients.emplace_back(*crowded, asked).wait_until_admitted();
  }
  tight.open_gate();
  for (int index = 0; index < 12; ++index) {
    CAPTURE(index);
    CHECK(without_logprobs(clients[index].tokens()) == Client(*alone, request(index)).tokens());
    CHECK_THAT(clients[index].text(), Catch::Matches(patterns[index % 3]));
  }
  CHECK(metric(*crowded, "vllm:num_preemptions_total") > 0);
  CHECK(metric(*crowded, "troupe:grammar_rows_sat_out_total") > 0);
  CHECK(metric(*crowded, "troupe:grammar_compilations_total", "\"compiled\"") == 3);
  CHECK(metric(*crowded, "troupe:grammar_cache_hits_total") == 9);
}

TEST_CASE("text that the vocabulary cannot spell fails that request alone") {
  ToyModel toy;
  const auto engine = toy.start();
  Client bystander(*engine, {.prompt = "a"});
  const auto pattern = GENERATE("[a-z][#%]x", "ab#cd");
  const RequestError error = Client(*engine, {.prompt = "a", .constraint = regex(pattern)}).error();
  CHECK(error.code == "grammar_unspellable");
  CHECK(error.param == "pattern");
  CHECK(bystander.text() == "bcdefghijklmnopqrstuvwxyz");
}

TEST_CASE("a refusal comes before admission, and names its field") {
  ToyModel toy;
  const auto engine = toy.start();
  const auto impossible = std::make_shared<Constraint>(
      Constraint{.schema = json::parse(R"({"type": "integer", "minimum": 2, "maximum": 1})"),
                 .field = "mine"});
  Client client(*engine, {.prompt = "a", .constraint = impossible});
  CHECK(client.error().kind == RequestError::Kind::invalid);
  CHECK(client.error().code == "invalid_grammar");
  CHECK(client.error().param == "mine");
  CHECK(client.events().size() == 1);
  CHECK(metric(*engine, "troupe:grammar_compilations_total", "refused") == 1);
  CHECK(metric(*engine, "troupe:requests_total", "refused") == 1);
}

TEST_CASE("a constraint can depend on the prompt") {
  ToyModel toy;
  const auto engine = toy.start();
  const auto after = [](std::span<const TokenId> prompt) {
    return prompt.back() == 'x' ? regex("after x") : nullptr;
  };
  CHECK(Client(*engine, {.prompt = "x", .constraint_after = after}).text() == "after x");
  CHECK(Client(*engine, {.prompt = "y", .constraint_after = after}).text() == "z");
}

TEST_CASE("an admitted request lets go of its constraint") {
  ToyModel toy;
  toy.gated = true;
  const auto engine = toy.start();
  auto constraint = regex("[a-c]");
  const std::weak_ptr<const Constraint> watched = constraint;
  Client client(*engine, {.prompt = "a", .constraint = std::move(constraint)});
  client.wait_until_admitted();
  // The threads that worked on it drop their copies a moment after they answer.
  for (int tries = 0; !watched.expired() && tries < 60'000; ++tries)
    std::this_thread::sleep_for(1ms);
  CHECK(watched.expired());
  toy.open_gate();
}

TEST_CASE("a matcher's time is the grammar phase, and much of it earns a note") {
  ToyModel toy;
  toy.tokenize_time = 400ms;  // Forced text is tokenized.
  const auto engine = toy.start();
  Client client(*engine, {.prompt = std::vector<TokenId>{'a'}, .constraint = regex("fixed[0-9]")});
  const Timings timings = client.completed().timings;
  const auto& spent = timings.phases.spent;
  CHECK(std::accumulate(spent.begin(), spent.end(), Duration{}) == timings.total);
  CHECK(timings.phases[Phase::grammar] >= 400ms);
  CHECK(timings.phases[Phase::prefill] == 11ms);
  CHECK(timings.phases[Phase::decode] == 15ms);
  CHECK(client.note_codes() == std::vector<std::string>{"slow_grammar"});
  CHECK(metric(*engine, "troupe:grammar_mask_seconds_total") ==
        Approx(to_seconds(timings.phases[Phase::grammar])));
}

}  // namespace
}  // namespace troupe::testing
