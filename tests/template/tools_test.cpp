#include <catch2/catch.hpp>

#include "text/json/parse.hpp"
#include "text/template/chat_template.hpp"

namespace troupe {
namespace {

const std::string plain_turns = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}";

PromptFormat format_with(const std::string& source) {
  return load_prompt_format("/nonexistent", source);
}

/// A template that lists the tools, and writes a call `c` as `call` says.
TemplateTraits traits_with_call(const std::string& call) {
  return format_with(
             "{{ tools | tojson }}{% for m in messages %}[{{ m.role }}]{{ m.content }}"
             "{% for t in m.tool_calls %}{% set c = t.function %}" +
             call + "{% endfor %}{% endfor %}")
      .traits;
}

Conversation tool_loop() {
  return {.messages = json::parse(R"([{"role": "user", "content": "Go"},
    {"role": "assistant", "content": "", "tool_calls": [
      {"function": {"name": "f", "arguments": {"a": "x,\":\\", "b": [1, 2]}}},
      {"function": {"name": "g", "arguments": {}}}]},
    {"role": "tool", "content": "1"}, {"role": "tool", "content": "2"},
    {"role": "user", "content": "And?"}])")
                          .as_array(),
          .tools = json::parse(R"([{"function": {"name": "f", "description": "温度 < 5"}}])")};
}

TEST_CASE("the call form is learnt from what the template writes") {
  CHECK(traits_with_call("<tool_call>\n{{ c | tojson }}\n</tool_call>").call_form ==
        CallForm::hermes);
  CHECK(traits_with_call(R"({"name": "{{ c.name }}", "parameters": {{ c.arguments | tojson }}})")
            .call_form == CallForm::llama3);
  const std::vector<std::pair<std::string, std::string>> others{
      {"[TOOL_CALLS][{{ c | tojson }}]", "[TOOL_CALLS]"},
      {"<tool_call>\n<function={{ c.name }}>{{ c.arguments.key }}", "<tool_call>"},
      {"<function={{ c.name }}>{{ c.arguments | tojson }}", "<function"},
      {"{{ c | tojson }}", ""}};
  for (const auto& [call, opener] : others) {
    const TemplateTraits traits = traits_with_call(call);
    CHECK(traits.call_form == CallForm::other);
    CHECK(traits.other_opener == opener);
  }
  CHECK(traits_with_call("{{ raise_exception('no') }}").call_form == CallForm::other);
  CHECK(format_with(R"({{ tools }} Write <tool_call>{"name": …)" + plain_turns).traits.call_form ==
        CallForm::hermes);
  CHECK(format_with("{{ tools }} Write <|call|>" + plain_turns).traits.call_form ==
        CallForm::other);
}

TEST_CASE("a template that ignores tools gets them, the calls and the results as text") {
  const std::string prompt = format_with(plain_turns).render(tool_loop()).text;
  CHECK(prompt.starts_with("[system]"));
  CHECK_THAT(prompt, Catch::Contains(R"(<tools>
{"function": {"name": "f", "description": "温度 < 5"}}
</tools>)"));
  CHECK(prompt.substr(prompt.find("[user]")) == R"([user]Go[assistant]<tool_call>
{"name": "f", "arguments": {"a": "x,\":\\", "b": [1, 2]}}
</tool_call>
<tool_call>
{"name": "g", "arguments": {}}
</tool_call>[user]The function returned: 1

The function returned: 2

And?)");

  Conversation forbidden = tool_loop();
  forbidden.may_call_tools = false;
  CHECK(format_with(plain_turns).render(forbidden).text == prompt.substr(prompt.find("[user]")));
}

TEST_CASE("the built-in tool prompt joins a system message, or the question where there is none") {
  Conversation conversation = tool_loop();
  const PromptFormat strict = format_with(
      "{{ raise_exception('no') if messages[0].role == 'system' else '' }}" + plain_turns);
  CHECK_THAT(strict.render(conversation).text,
             Catch::StartsWith("[user]You can use") && Catch::Contains("\n\nGo[assistant]"));
  conversation.messages.insert(conversation.messages.begin(),
                               json::parse(R"({"role": "system", "content": "Be brief."})"));
  CHECK_THAT(format_with(plain_turns).render(conversation).text,
             Catch::StartsWith("[system]Be brief.\n\nYou can use"));
}

TEST_CASE("a template that lists tools but drops calls gets only the calls as text") {
  const std::string prompt =
      format_with("{{ tools[0].function.name }}" + plain_turns).render(tool_loop()).text;
  CHECK_THAT(prompt, Catch::StartsWith("f[user]Go[assistant]<tool_call>") &&
                         Catch::EndsWith("[tool]1[tool]2[user]And?"));
}

}  // namespace
}  // namespace troupe
