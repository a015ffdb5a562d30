// Compares with what record_prompts.py recorded from transformers.
#include <catch2/catch.hpp>

#include <future>

#include "tests/template/support.hpp"

namespace troupe::testing {
namespace {

void check_conversations(const ChatTemplate& chat, const std::string& recording) {
  const json::Value conversations = template_data("conversations.json");
  const json::Value rows = template_data(recording);
  REQUIRE(rows.as_array().size() == conversations.as_object().size());
  for (const json::Value& row : rows.as_array()) {
    INFO(row["conversation"].as_string());
    const Conversation conversation =
        conversation_of(conversations[row["conversation"].as_string()]);
    if (row["text"].is_null()) {
      CHECK_THROWS_AS(chat.render(conversation), TemplateError);
    } else {
      CHECK(chat.render(conversation).text == row["text"].as_string());
    }
  }
}

ChatTemplate agent_template() {
  return {json::read_file(fixture("template/data/agent.jinja")), special_tokens()};
}

TEST_CASE("each snippet renders or fails as in transformers") {
  const Conversation conversation = conversation_of(template_data("conversations.json")["values"]);
  const json::Value rows = template_data("recorded_snippets.json");
  REQUIRE(rows.as_array().size() > 100);
  for (const json::Value& row : rows.as_array()) {
    const std::string& source = row["template"].as_string();
    INFO(source);
    if (row["text"].is_null()) {
      CHECK_THAT(refusal(source, conversation), Catch::StartsWith("chat template, line 1: "));
    } else {
      CHECK(render(source, conversation).text == row["text"].as_string());
    }
  }
}

TEST_CASE("a template with tools and reasoning renders as in transformers") {
  check_conversations(agent_template(), "recorded_agent.json");
}

TEST_CASE("SmolLM2's template renders as in transformers") {
  const PromptFormat format = load_prompt_format(real_model_folder(), "");
  CHECK(json::Value(format.special_tokens)["eos_token"].as_string() == "<|im_end|>");
  check_conversations(format.chat_template.value(), "recorded_smollm2.json");
}

TEST_CASE("threads share a template") {
  const ChatTemplate chat("{{ 'a constant, ' + messages[0].content + '.' }}", {});
  const auto count_right = [&](const std::string& content) {
    int right = 0;
    for (int i = 0; i < 2000; ++i)
      right += chat.render(question(content)).text == "a constant, " + content + ".";
    return right;
  };
  std::future<int> other = std::async(std::launch::async, count_right, "one");
  CHECK(count_right("another") == 2000);
  CHECK(other.get() == 2000);
}

}  // namespace
}  // namespace troupe::testing
