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
  // Each constant is a chance for two renderings to append to one buffer.
  std::string source;
  for (int i = 0; i < 5000; ++i) source += "{{ 'a constant, ' + messages[0].content }}";
  const auto prompt = [](const ChatTemplate& chat, char letter) {
    return chat.render(question(std::string(200, letter))).text;
  };
  const std::string alone_x = prompt({source, {}}, 'x');
  const std::string alone_y = prompt({source, {}}, 'y');
  for (int round = 0; round < 20; ++round) {
    const ChatTemplate chat(source, {});
    std::future<std::string> other = std::async(std::launch::async, prompt, chat, 'x');
    CHECK((prompt(chat, 'y') == alone_y));
    CHECK((other.get() == alone_x));
  }
}

}  // namespace
}  // namespace troupe::testing
