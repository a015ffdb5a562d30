#include <limits>

#include "tests/net/fixtures.hpp"

namespace troupe::testing {
namespace {

const json::Value& first(const json::Value& list) {
  return list.as_array().at(0);
}

/// Runs a call of one prompt to its end.
api::Payloads run(const api::Call& call, const std::vector<Delta>& deltas) {
  api::Payloads all = call.reply->begin({{'H', 'i'}});
  const auto keep = [&](const api::Payloads& more) {
    all.insert(all.end(), more.begin(), more.end());
  };
  for (const Delta& delta : deltas) keep(call.reply->add(delta));
  keep(call.reply->complete({}, {}));
  return all;
}

TEST_CASE("a chat stream waits for the first token, and its last chunk for the timings") {
  const api::Call call = parse(Route::chat, R"("stream": true)");
  CHECK(call.reply->begin({{1}}).empty());
  CHECK(first(call.reply->add(delta_of("\xC3", "")).at(0)["choices"])["delta"] ==
        json::parse(R"({"role": "assistant", "content": ""})"));
  CHECK(call.reply->add(delta_of("\xA9", "")).empty());
  CHECK(call.reply->add(delta_of("!", "é!", FinishReason::length)).empty());
  const api::Payloads last = call.reply->complete({}, {});
  REQUIRE(last.size() == 1);
  CHECK(last[0]["choices"] == json::parse(R"([{"index": 0, "delta": {"content": "é!"},
    "logprobs": null, "finish_reason": "length", "stop_reason": null}])"));
  CHECK(last[0]["timings"].is_object());
}

TEST_CASE("a held chunk goes out before an error") {
  const api::Call call = parse(Route::completions, R"("stream": true)");
  call.reply->begin({{1}});
  call.reply->add(delta_of("a", "a", FinishReason::stop));
  const api::Payloads last = call.reply->fail(api::shutting_down());
  REQUIRE(last.size() == 2);
  CHECK(first(last[0]["choices"])["text"] == "a");
  CHECK(last[1]["error"]["code"] == "shutting_down");
}

TEST_CASE("logprobs name parts of characters apart, and are always numbers") {
  Delta delta = delta_of("\xC3", "", FinishReason::length);
  delta.tokens[0].top = {{0xC4, -std::numeric_limits<float>::infinity()}};
  const json::Value chat = run(parse(Route::chat, R"("logprobs": true)"), {delta}).at(0);
  CHECK(first(chat["choices"])["logprobs"]["content"] == json::parse(R"([
    {"token": "bytes:\\xc3", "logprob": -0.5, "bytes": [195], "top_logprobs": [
      {"token": "bytes:\\xc4", "logprob": -9999.0, "bytes": [196]}]}])"));
  const json::Value text = run(parse(Route::completions, R"("logprobs": 1)"), {delta}).at(0);
  CHECK(first(text["choices"])["logprobs"]["top_logprobs"] ==
        json::parse(R"([{"bytes:\\xc4": -9999.0, "bytes:\\xc3": -0.5}])"));
}

TEST_CASE("echo counts offsets in characters, and no room for an added BOS") {
  const api::Call call =
      parse(Route::completions, R"("prompt": "é<s>a", "echo": true, "logprobs": 0)");
  CHECK(call.request.score_prompt);
  Delta opening = delta_of("\xC3", "");
  opening.prompt_scores = {{bos}, {0xC3, -1}, {0xA9, -1}, {bos, -1}, {'a', -1}};
  const json::Value body = run(call, {opening, delta_of("\xA9z", "éz", FinishReason::stop)}).at(0);
  const json::Value& choice = first(body["choices"]);
  CHECK(choice["text"] == "é<s>aéz");
  CHECK(choice["logprobs"]["text_offset"] == json::parse("[0, 0, 0, 1, 4, 5, 5, 6]"));
  CHECK(first(choice["logprobs"]["token_logprobs"]).is_null());
  CHECK(first(choice["logprobs"]["top_logprobs"]).is_null());
}

TEST_CASE("a response that is cancelled before admission is incomplete and empty") {
  const api::Payloads events = run(parse(Route::responses, R"("stream": true)"), {});
  REQUIRE(events.size() == 3);
  CHECK(events[2]["type"] == "response.incomplete");
  CHECK(events[2]["response"]["output"] == json::Array{});
  CHECK(events[2]["response"]["incomplete_details"]["cancelled"] == true);
}

TEST_CASE("a response hands on its conversation, but not its instructions") {
  api::ResponseStore store(4, 1 << 20);
  const api::Call opening = parse(Route::responses, R"("instructions": "Old")", &store);
  run(opening, {delta_of("Yo", "Yo", FinishReason::stop)});
  const api::Call next = parse(
      Route::responses,
      R"("instructions": "New", "previous_response_id": ")" + opening.request.id + '"', &store);
  CHECK(json::Value(std::get<Conversation>(next.request.prompt).messages) == json::parse(R"([
    {"role": "system", "content": "New"}, {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Yo"}, {"role": "user", "content": "Hi"}])"));
}

TEST_CASE("the store drops the least recently used, by number and by size") {
  api::ResponseStore store(3, 100);
  const auto add = [&](const char* id, std::size_t bytes) {
    store.add(std::make_shared<api::EndedResponse>(
        api::EndedResponse{.id = id, .messages = std::string(bytes, 'x')}));
  };
  const auto held = [&] {
    std::string ids;
    for (const char* id : {"a", "b", "c", "d", "e", "f"}) ids += store.find(id) ? id : "";
    return ids;
  };
  for (const char* id : {"a", "b", "c"}) add(id, 30);
  store.find("a");
  add("d", 1);
  CHECK(held() == "acd");
  add("e", 90);
  CHECK(held() == "de");
  add("f", 101);
  CHECK(held() == "de");
  store.erase("e");
  add("f", 99);
  CHECK(held() == "df");
}

}  // namespace
}  // namespace troupe::testing
