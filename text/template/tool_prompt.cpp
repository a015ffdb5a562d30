#include "text/template/tool_prompt.hpp"

#include <algorithm>

#include "text/json/writer.hpp"

namespace troupe {
namespace {

constexpr std::string_view before_tool_list =
    "You can use the functions below. Each line describes one, with a JSON Schema for its "
    "arguments.\n<tools>\n";
// It ends with the example, which shows a small model that a turn ends after a call.
constexpr std::string_view after_tool_list =
    "</tools>\n\nIf you need no function, answer in plain words. A function's result comes in the "
    "next message. To use a function, write its name and arguments like this:\n<tool_call>\n"
    "{\"name\": \"the_function\", \"arguments\": {\"an_argument\": \"its value\"}}\n</tool_call>";
// No tags: a small model answers a <tool_response> with one of its own.
constexpr std::string_view before_result = "The function returned: ";
constexpr std::string_view after_results = "Use this to answer my question in plain words.";

/// With the spacing that the model writes, so that its own calls come back as the same tokens.
std::string spaced_json(const json::Value& value) {
  std::string text;
  bool in_string = false;
  bool escaped = false;
  for (const char byte : json::dump(value)) {
    text += byte;
    if (!in_string && (byte == ',' || byte == ':')) text += ' ';
    if (byte == '"' && !escaped) in_string = !in_string;
    escaped = byte == '\\' && !escaped;
  }
  return text;
}

std::string content_of(const json::Value& message) {
  return message["content"].is_string() ? message["content"].as_string() : std::string();
}

bool has_calls(const json::Value& message) {
  return message["tool_calls"].is_array();
}

json::Value with_calls_as_content(const json::Value& message) {
  std::string content = content_of(message);
  for (const json::Value& call : message["tool_calls"].as_array()) {
    const json::Value& function = call["function"];
    content += content.empty() ? "<tool_call>\n" : "\n<tool_call>\n";
    content +=
        spaced_json(json::Object{{"name", function["name"]}, {"arguments", function["arguments"]}});
    content += "\n</tool_call>";
  }
  json::Value rewritten = message;
  rewritten.set("content", std::move(content));
  rewritten.set("tool_calls", nullptr);
  return rewritten;
}

/// Results and a question after them become one turn, as some templates need roles to alternate.
json::Array with_results_as_turns(json::Array messages) {
  json::Array turns;
  std::string results;
  const auto end_turn = [&](std::string_view question) {
    if (results.empty()) return;
    results += question;
    turns.emplace_back(json::Object{{"role", "user"}, {"content", std::move(results)}});
    results.clear();
  };
  for (json::Value& message : messages) {
    if (message["role"] == "tool" || message["role"] == "function") {
      results += std::string(before_result) + content_of(message) + "\n\n";
    } else if (message["role"] == "user" && !results.empty()) {
      end_turn(content_of(message));
    } else {
      end_turn(after_results);
      turns.push_back(std::move(message));
    }
  }
  end_turn(after_results);
  return turns;
}

void add_tool_list(const json::Array& tools, bool takes_system, json::Array& messages) {
  std::string list(before_tool_list);
  for (const json::Value& tool : tools) list += spaced_json(tool) + '\n';
  list += after_tool_list;
  json::Value& first = messages.front();
  if (first["role"] == "system") {
    first.set("content", content_of(first) + "\n\n" + list);
  } else if (first["role"] == "user" && !takes_system) {
    first.set("content", list + "\n\n" + content_of(first));
  } else {
    messages.insert(messages.begin(), json::Object{{"role", takes_system ? "system" : "user"},
                                                   {"content", std::move(list)}});
  }
}

}  // namespace

std::optional<Conversation> spell_out_tools(const Conversation& conversation,
                                            const TemplateTraits& traits) {
  const bool lists = !traits.shows_tools && conversation.tools.is_array() &&
                     conversation.may_call_tools && !conversation.messages.empty();
  const bool drops_calls = !traits.shows_calls && traits.call_form == CallForm::hermes &&
                           std::ranges::any_of(conversation.messages, has_calls);
  if (!lists && !drops_calls) return std::nullopt;

  Conversation spelled = conversation;
  for (json::Value& message : spelled.messages) {
    if (has_calls(message)) message = with_calls_as_content(message);
  }
  if (!traits.shows_tools) spelled.messages = with_results_as_turns(std::move(spelled.messages));
  if (lists) add_tool_list(conversation.tools.as_array(), traits.takes_system, spelled.messages);
  return spelled;
}

}  // namespace troupe
