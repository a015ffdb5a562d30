#include "text/template/traits.hpp"

#include <algorithm>

#include "text/json/parse.hpp"
#include "text/template/chat_template.hpp"

namespace troupe {
namespace {

// Each has every member that some template insists on, such as an id of nine characters.
constexpr std::string_view probe_tools = R"([{"type": "function", "function": {
  "name": "probe_tool", "description": "A probe.", "parameters": {"type": "object",
  "properties": {"key": {"type": "string", "description": "A key."}}, "required": ["key"]}}}])";
constexpr std::string_view probe_question = R"([{"role": "user", "content": "Go"}])";
constexpr std::string_view probe_system = R"([{"role": "system", "content": "probe_system"},
  {"role": "user", "content": "Go"}])";
constexpr std::string_view probe_answer = R"([{"role": "user", "content": "Go"},
  {"role": "assistant", "content": "probe_text"}])";
constexpr std::string_view probe_call = R"([{"role": "user", "content": "Go"},
  {"role": "assistant", "content": "", "tool_calls": [{"id": "probe0001", "type": "function",
   "function": {"name": "probe_tool", "arguments": {"key": "probe_value"}}}]}])";

/// Empty when the template refuses.
std::string render_probe(const ChatTemplate& chat_template, std::string_view messages,
                         bool with_tools = true) {
  try {
    return chat_template
        .render({.messages = json::parse(messages).as_array(),
                 .tools = with_tools ? json::parse(probe_tools) : json::Value(),
                 .add_generation_prompt = false})
        .text;
  } catch (const TemplateError&) {
    return {};
  }
}

bool holds(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string without_spaces(std::string text) {
  std::erase_if(text, [](char byte) { return byte == ' ' || byte == '\n' || byte == '\r'; });
  return text;
}

/// Such as `<function` or `[TOOL_CALLS]`.
std::string leading_tag(std::string_view text) {
  constexpr std::size_t max_tag_bytes = 64;
  text.remove_prefix(std::min(text.find_first_not_of(" \r\n"), text.size()));
  const std::size_t end = text.find_first_of(">]= \n");
  if (end < 3 || end > max_tag_bytes || (text[0] != '<' && text[0] != '[')) return {};
  return std::string(text.substr(0, text[end] == '>' || text[end] == ']' ? end + 1 : end));
}

CallForm form_of_call(const std::string& call) {
  const std::string tight = without_spaces(call);
  if (holds(tight, R"(<tool_call>{"name":"probe_tool","arguments":{"key":"probe_value"}}<)") ||
      holds(tight, R"(<tool_call>{"arguments":{"key":"probe_value"},"name":"probe_tool"}<)")) {
    return CallForm::hermes;
  }
  const std::string bare = R"({"name":"probe_tool","parameters":{"key":"probe_value"}})";
  const bool is_llama = tight.starts_with(bare) || tight.starts_with("<|python_tag|>" + bare);
  return is_llama ? CallForm::llama3 : CallForm::other;
}

/// For a template that lists the tools but drops earlier calls.
CallForm form_of_instructions(const std::string& prompt, const std::string& source) {
  if (holds(without_spaces(prompt), R"(<tool_call>{"name":)")) return CallForm::hermes;
  const bool speaks_of_calls = holds(prompt + source, "call") || holds(prompt + source, "CALL");
  return speaks_of_calls ? CallForm::other : CallForm::hermes;
}

}  // namespace

TemplateTraits find_traits(const ChatTemplate& chat_template) {
  const std::string question = render_probe(chat_template, probe_question);
  const std::string answer = render_probe(chat_template, probe_answer);
  const std::string call = render_probe(chat_template, probe_call);
  TemplateTraits traits{
      .shows_tools = holds(question, "probe_tool") ||
                     holds(render_probe(chat_template, probe_system), "probe_tool"),
      .shows_calls = holds(call, "probe_value"),
      .takes_system =
          holds(render_probe(chat_template, probe_system, /*with_tools=*/false), "probe_system"),
      .mentions_think =
          holds(chat_template.source(), "<think>") || holds(chat_template.source(), "</think>")};
  if (!traits.shows_tools) return traits;

  // The call is what stands where an answer's text would.
  const std::string written(std::ranges::mismatch(call, answer).in1, call.end());
  traits.call_form = traits.shows_calls ? form_of_call(written)
                                        : form_of_instructions(question, chat_template.source());
  if (traits.call_form == CallForm::other && traits.shows_calls) {
    traits.other_opener = leading_tag(written);
  }
  return traits;
}

}  // namespace troupe
