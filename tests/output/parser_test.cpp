#include <catch2/catch.hpp>
#include <random>

#include "tests/output/support.hpp"

namespace troupe::output {
namespace {

const CallSyntax no_calls;
const CallSyntax tagged{CallSyntax::Start::at_tag};
const CallSyntax only_calls{CallSyntax::Start::at_once};
const CallSyntax bare{CallSyntax::Start::at_opener, {"<|python_tag|>", "{"}};
const CallSyntax beside_json{CallSyntax::Start::at_opener, {R"({"name": "f", "parameters": )"}};

std::string hermes_call(const std::string& name, const std::string& arguments) {
  return "<tool_call>\n{\"name\": \"" + name + "\", \"arguments\": " + arguments +
         "}\n</tool_call>";
}

/// Checks on the way that a cut at any byte, or at all of them, changes nothing.
std::string parsed(std::string_view text, const CallSyntax& calls,
                   Thinking thinking = Thinking::possible, bool cut = false) {
  const ReplyParser parser(thinking, calls);
  std::string whole = transcript(parser, {text}, cut);
  std::vector<std::string_view> bytes;
  for (std::size_t at = 0; at < text.size(); ++at) {
    REQUIRE(transcript(parser, {text.substr(0, at), text.substr(at)}, cut) == whole);
    bytes.push_back(text.substr(at, 1));
  }
  REQUIRE(transcript(parser, bytes, cut) == whole);
  return whole;
}

TEST_CASE("two calls come out whole, however the text is cut") {
  const std::string calls = hermes_call("f", "{}") + '\n' + hermes_call("g", R"({"n":7})");
  CHECK(parsed(calls, tagged) == R"(|call:f|arguments:{}|end:|call:g|arguments:{"n":7}|end:)");
  CHECK(parsed(calls, only_calls) == parsed(calls, tagged));
  CHECK(parsed("1 < 2 <tool <<tool_call\n\n" + calls + '\n', tagged) ==
        "|content:1 < 2 <tool <<tool_call" + parsed(calls, tagged));
}

TEST_CASE("markup and braces in an argument's string do not end the call") {
  const std::string arguments = R"({"a": "}\"</tool_call><tool_call>\\", "b": [{"</think>": {}}]})";
  CHECK(parsed(hermes_call("温", arguments), tagged) ==
        "|call:温|arguments:" + arguments + "|end:");
}

TEST_CASE("a call that is cut short leaves no markup in the content") {
  const std::string call = hermes_call("f", R"({"n": 7})");
  const std::string whole = R"(|content:Wait.|call:f|arguments:{"n": 7}|end:)";
  for (std::size_t size = 1; size <= call.size(); ++size) {
    const std::string got = parsed("Wait.\n" + call.substr(0, size), tagged, Thinking::none, true);
    CHECK(got.starts_with("|content:Wait."));
    CHECK(whole.starts_with(got));
  }
  ReplyParser parser(Thinking::none, tagged);
  parser.push(call.substr(0, call.find('7')));
  CHECK_FALSE(parser.made_calls());
  parser.push("7}");
  CHECK(parser.made_calls());
}

TEST_CASE("text that only began like markup is content") {
  CHECK(parsed("a <tool_", tagged) == "|content:a <tool_");
  CHECK(parsed(" a \n", tagged, Thinking::possible, true) == "|content: a \n");
  CHECK(parsed("\n<thin", no_calls, Thinking::possible, true) == "|content:\n<thin");
  CHECK(parsed("Use <think>", no_calls) == "|content:Use <think>");
  CHECK(parsed("<think>a</think>", no_calls, Thinking::none) == "|content:<think>a</think>");
  CHECK(parsed("<tool_call>", no_calls) == "|content:<tool_call>");
}

TEST_CASE("a long run of white space is not held back") {
  ReplyParser parser(Thinking::possible, tagged);
  CHECK(parser.push(std::string(100, '\n')).at(0).text.size() > 80);
}

TEST_CASE("reasoning ends at its closing tag, and holds no calls") {
  CHECK(parsed("\n<think>\nSo <tool_call> </th\n</think>\n\n Yes</think>", tagged) ==
        "|reasoning:So <tool_call> </th|content: Yes</think>");
  CHECK(parsed("Hm</think>\n\n\nx", no_calls, Thinking::open) == "|reasoning:Hm|content:\nx");
  CHECK(parsed("<think>\n\n</think>\n\n" + hermes_call("f", "{}"), only_calls) ==
        "|call:f|arguments:{}|end:");
  CHECK(parsed("Hm\n</thi", no_calls, Thinking::open, true) == "|reasoning:Hm");
}

TEST_CASE("a call in the Llama 3 form is the whole answer") {
  const std::string call = R"({"name": "f", "parameters": {"n": {}}})";
  const std::string expected = R"(|call:f|arguments:{"n": {}}|end:)";
  CHECK(parsed(call, bare) == expected);
  CHECK(parsed("<|python_tag|>" + call, bare) == expected);
  CHECK(parsed(call, beside_json) == expected);
  CHECK(parsed("Try " + call, bare) == "|content:Try " + call);
  CHECK(parsed(R"({"name": "f", "age": 3})", beside_json) == R"(|content:{"name": "f", "age": 3})");
  CHECK(parsed(R"({"name": "f", "par)", beside_json, Thinking::none, true).empty());
}

TEST_CASE("random text parses alike however it is cut") {
  const std::vector<std::string> words{"<think>", "</think>", "<tool_call>", "<", "</", "\n", " ",
                                       "{",       "}",        "\"",          ":", "\\", "a",  "é"};
  std::mt19937 dice(5);
  for (int round = 0; round < 200; ++round) {
    std::string text;
    for (int count = 0; count < 14; ++count) text += words[dice() % words.size()];
    INFO(text);
    for (const CallSyntax* calls : {&tagged, &bare}) {
      parsed(text, *calls, static_cast<Thinking>(round % 3), round % 2 == 0);
    }
    CHECK(parsed(text, no_calls, Thinking::none) == "|content:" + text);
  }
}

}  // namespace
}  // namespace troupe::output
