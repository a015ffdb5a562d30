#include <catch2/catch.hpp>

#include <random>

#include "cli/bench/wire.hpp"
#include "net/client/sse_reader.hpp"

namespace troupe::bench {
namespace {

using namespace std::chrono_literals;
using Strings = std::vector<std::string>;

Strings read_pieces(const Strings& pieces) {
  client::SseReader reader;
  Strings events;
  for (const std::string& piece : pieces) {
    for (std::string& event : reader.feed(piece)) events.push_back(std::move(event));
  }
  return events;
}

/// Payload n arrives n milliseconds after the request was due.
Sample read_reply(const Strings& payloads) {
  Sample sample;
  ReplyReader reader(sample);
  TimePoint arrival = sample.due;
  for (const std::string& payload : payloads) reader.read(payload, arrival += 1ms);
  reader.finish();
  return sample;
}

std::string chat(const std::string& delta, const std::string& reason = "null") {
  return R"({"choices":[{"delta":)" + delta + R"(,"finish_reason":)" + reason + "}]}";
}

std::string usage(int tokens) {
  return R"({"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":)" +
         std::to_string(tokens) + "}}";
}

const std::string word = chat(R"({"content":"word"})");
const std::string cut_off = chat("{}", R"("length")");

TEST_CASE("events are the same wherever the bytes are split") {
  const std::string stream =
      "\xEF\xBB\xBF"
      "data: one\n\n: keep-alive\n\nevent: named\r\nid: 7\r\ndata:two\r\ndata:  lines\r\n\r\n"
      "data: \xC3\xA9\r\rdata\n\n\n\ndatum: no\n\ndata: a: b\r\n\ndata: unfinished\n";
  const Strings expected{"one", "two\n lines", "\xC3\xA9", "", "a: b"};
  for (std::size_t first = 0; first <= stream.size(); ++first) {
    for (std::size_t second = first; second <= stream.size(); ++second) {
      CAPTURE(first, second);
      REQUIRE(read_pieces({stream.substr(0, first), stream.substr(first, second - first),
                           stream.substr(second)}) == expected);
    }
  }
}

TEST_CASE("a random stream reads the same whole and byte by byte") {
  const Strings parts{"data:", "data", " ", "x", ":", "\r", "\n", "\r\n", "\n\n"};
  std::mt19937 random(1);
  std::size_t events = 0;
  for (int trial = 0; trial < 500; ++trial) {
    std::string stream;
    for (int part = 0; part < 40; ++part) stream += parts[random() % parts.size()];
    Strings bytes;
    for (const char byte : stream) bytes.push_back({byte});
    REQUIRE(read_pieces(bytes) == read_pieces({stream}));
    events += read_pieces(bytes).size();
  }
  CHECK(events > 500);
}

TEST_CASE("an event has a limit, in one line or in many") {
  const std::string third(client::max_event_bytes / 3 + 1, 'x');
  const std::string line = "data: " + third + "\n";
  CHECK_THROWS_WITH(read_pieces({third, third, third}), Catch::Contains("longer than"));
  CHECK_THROWS_WITH(read_pieces({line, line, line}), Catch::Contains("longer than"));
  CHECK(read_pieces({line, line, "\n", line, "\n"}).size() == 2);
}

TEST_CASE("role-only, empty and closing chunks are no tokens") {
  const Sample sample =
      read_reply({chat(R"({"role":"assistant","content":""})"), chat(R"({"content":null})"), word,
                  chat(R"({"tool_calls":[]})"), word, cut_off, usage(2), "[DONE]"});
  CHECK(sample.ttft_ms() == 3);
  CHECK(sample.tpot_ms() == 2);
  CHECK(sample.total_ms() == 5);
}

TEST_CASE("TPOT divides by the tokens in usage, not by chunks") {
  CHECK(read_reply({word, word, word, cut_off, usage(9)}).tpot_ms() == 0.25);
  CHECK_FALSE(read_reply({word, word, word, cut_off}).tpot_ms());
  CHECK_FALSE(read_reply({word, word, cut_off, usage(1)}).tpot_ms());
  CHECK_FALSE(read_reply({word, cut_off, usage(9)}).tpot_ms());
}

TEST_CASE("the model's end token arrives with the stop") {
  const std::string stop = chat("{}", R"("stop")");
  CHECK(read_reply({word, word, stop, usage(3)}).tpot_ms() == 1);
  CHECK(read_reply({word, word, stop, stop, usage(3)}).tpot_ms() == 1);
  const Sample at_once = read_reply({stop, usage(1)});
  CHECK(at_once.ttft_ms() == 1);
  CHECK_FALSE(at_once.tpot_ms());
}

TEST_CASE("reasoning and tool calls are tokens") {
  const std::string delta = GENERATE(R"({"reasoning":"a"})", R"({"reasoning_content":"a"})",
                                     R"({"tool_calls":[{"index":0}]})");
  CHECK(read_reply({chat(delta), word, cut_off, usage(2)}).ttft_ms() == 1);
}

TEST_CASE("a response's events give deliveries and usage") {
  const std::string delta = R"({"type":"response.output_text.delta","delta":"a"})";
  const Sample sample = read_reply(
      {R"({"type":"response.created"})", R"({"type":"response.output_text.delta","delta":""})",
       delta, delta, R"({"type":"response.output_text.done","text":"aa"})",
       R"({"type":"response.incomplete","response":{"usage":{"input_tokens":7,"output_tokens":5,
           "input_tokens_details":{"cached_tokens":4}}}})"});
  CHECK(sample.ttft_ms() == 3);
  CHECK(sample.tpot_ms() == 0.25);
  CHECK(sample.prompt_tokens == 7);
  CHECK(sample.cached_tokens == 4);
}

TEST_CASE("a reply that is not whole names its cause") {
  const std::vector<std::pair<Strings, std::string>> replies{
      {{word, R"({"error":{"message":"out of memory"}})"}, "out of memory"},
      {{word, R"({"error":"as a string"})"}, "as a string"},
      {{R"({"type":"error","status":400,"error":{"message":"no"}})"}, "400: no"},
      {{R"({"type":"response.failed","response":{"error":{"message":"fell"}}})"}, "fell"},
      {{word, chat("{}", R"("abort")")}, "abort"},
      {{word, "{oops"}, "{oops"},
      {{word, "[1]"}, "no JSON object"},
      {{word}, "ended before"},
      {{"[DONE]"}, "no token"}};
  for (const auto& [payloads, cause] : replies) {
    CHECK_THROWS_WITH(read_reply(payloads), Catch::Contains(cause));
  }
}

TEST_CASE("members of the wrong type count as absent") {
  const Sample sample = read_reply(
      {R"({"choices":7})", R"({"choices":[3],"usage":[]})", R"({"choices":[{"text":5}]})", word,
       R"({"usage":{"prompt_tokens":-1,"completion_tokens":1e40}})", cut_off});
  CHECK(sample.deliveries.size() == 1);
  CHECK_FALSE(sample.prompt_tokens);
  CHECK_FALSE(sample.output_tokens);
}

}  // namespace
}  // namespace troupe::bench
