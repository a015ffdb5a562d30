#include "net/api/limits.hpp"
#include "tests/net/fixtures.hpp"

namespace troupe::testing {
namespace {

const std::string chat_tools =
    R"("tools": [{"type": "function", "function": {"name": "f"}},
      {"type": "function", "function": {"name": "g", "parameters": {}}}])";
const std::string response_tools =
    R"("tools": [{"type": "function", "name": "f"}, {"type": "function", "name": "g"}])";
const std::string two_calls =
    "<think>\nHm\n</think>\n\nWait.\n<tool_call>\n{\"name\": \"f\", \"arguments\": {}}\n"
    "</tool_call>\n<tool_call>\n{\"name\": \"g\", \"arguments\": {\"n\":7}}\n</tool_call>";

/// Gives the reply its text in two deltas.
api::Payloads write_split(const api::Call& call, const std::string& text, std::size_t at,
                          FinishReason reason = FinishReason::stop) {
  api::Payloads all = call.reply->begin({{'H', 'i'}});
  const auto keep = [&](const api::Payloads& more) {
    all.insert(all.end(), more.begin(), more.end());
  };
  keep(call.reply->add(delta_of(text.substr(0, at), text.substr(0, at))));
  keep(call.reply->add(delta_of(text.substr(at), text.substr(at), reason)));
  keep(call.reply->complete({}, {}));
  return all;
}

std::string text_or_empty(const json::Value& value) {
  return value.is_null() ? "" : value.as_string();
}

/// Joins every string of a chat stream, as the official client does.
struct JoinedChunks {
  explicit JoinedChunks(const api::Payloads& chunks) {
    for (const json::Value& chunk : chunks) {
      const json::Value& choice = chunk["choices"].as_array().at(0);
      const json::Value& delta = choice["delta"];
      finish += text_or_empty(choice["finish_reason"]);
      content += text_or_empty(delta["content"]);
      reasoning += text_or_empty(delta["reasoning_content"]);
      if (delta["tool_calls"].is_null()) continue;
      for (const json::Value& call : delta["tool_calls"].as_array()) {
        const auto index = static_cast<std::size_t>(call["index"].as_integer());
        ids.at(index) += text_or_empty(call["id"]);
        calls.at(index) += text_or_empty(call["function"]["name"]);
        calls.at(index) += call["function"]["arguments"].as_string();
      }
    }
  }

  std::string finish, content, reasoning;
  std::array<std::string, 2> ids, calls;
};

TEST_CASE("a chat stream sends each call's id and name once, wherever the text is split") {
  for (std::size_t at = 0; at <= two_calls.size(); ++at) {
    const JoinedChunks joined(
        write_split(parse(Route::chat, chat_tools + R"(, "stream": true)"), two_calls, at));
    CHECK(std::tuple(joined.reasoning, joined.content, joined.finish) ==
          std::tuple("Hm", "Wait.", "tool_calls"));
    CHECK(joined.calls == std::array<std::string, 2>{"f{}", R"(g{"n":7})"});
    CHECK(joined.ids[0] != joined.ids[1]);
    CHECK(joined.ids[0].size() == joined.ids[1].size());
  }
}

TEST_CASE("a call that did not end is not reported as one that did") {
  const std::string text = two_calls.substr(0, two_calls.find('7'));
  for (const auto& [reason, name] :
       {std::pair(FinishReason::length, "length"), std::pair(FinishReason::stop, "stop")}) {
    const json::Value chat = write_split(parse(Route::chat, chat_tools), text, 0, reason).at(0);
    CHECK(chat["choices"].as_array().at(0)["finish_reason"] == name);
    const json::Value response =
        write_split(parse(Route::responses, response_tools), text, 0, reason).at(0);
    CHECK(response["output"].as_array().at(2)["status"] == "completed");
    CHECK(response["output"].as_array().at(3)["status"] == "incomplete");
  }
}

TEST_CASE("a response hands on its reasoning and calls as one message") {
  api::ResponseStore store(4, 1 << 20);
  const json::Value response =
      write_split(parse(Route::responses, response_tools, &store), two_calls, 0).at(0);
  CHECK(response["usage"]["output_tokens_details"]["reasoning_tokens"] ==
        std::string_view("<think>\nHm\n</think>").size());
  const api::Call next =
      parse(Route::responses, "\"previous_response_id\": " + json::dump(response["id"]), &store);
  const json::Array& messages = std::get<Conversation>(next.request.prompt).messages;
  REQUIRE(messages.size() == 3);
  CHECK(messages[1]["reasoning_content"] == "Hm");
  CHECK(messages[1]["content"] == "Wait.");
  const json::Value& call = messages[1]["tool_calls"].as_array().at(1);
  CHECK(call["id"] == response["output"].as_array().at(3)["call_id"]);
  CHECK(call["function"] == json::parse(R"({"name": "g", "arguments": {"n": 7}})"));
}

TEST_CASE("bad tools and choices are refused by name") {
  const std::string tools = chat_tools + ", ";
  check_refusals(
      Route::chat, "invalid_value",
      {{R"("tool_choice": "required")", "tool_choice"},
       {R"("tool_choice": "any")", "tool_choice"},
       {tools + R"("tool_choice": {"type": "function", "function": {"name": "h"}})",
        "tool_choice.function.name"},
       {tools + R"("tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto",
          "tools": [{"type": "function", "function": {"name": "h"}}]}})",
        "tool_choice.allowed_tools.tools[0].function.name"},
       {tools + R"("guided_regex": "a")", "guided_regex"},
       {R"("tools": [{"function": {"name": "f"}}, {"function": {"name": "f"}}])",
        "tools[1].function.name"},
       {R"("tools": [{"function": {"name": "a\"b"}}])", "tools[0].function.name"},
       {R"("tools": [{"function": {"name": ""}}])", "tools[0].function.name"},
       {R"("tools": [{"function": {"name": "f", "parameters": {"type": "string"}}}])",
        "tools[0].function.parameters.type"}});
  check_refusals(Route::responses, "invalid_value",
                 {{response_tools + R"(, "tool_choice": {"type": "allowed_tools",
                    "mode": "required", "tools": []})",
                   "tool_choice"}});
  const json::Array many(api::max_tools + 1, json::Object{});
  CHECK(refusal(Route::chat, "\"tools\": " + json::dump(many)) == "400 invalid_value tools");
}

}  // namespace
}  // namespace troupe::testing
