#include "text/template/chat_template.hpp"

#include "text/template/interpreter.hpp"
#include "text/template/parser.hpp"
#include "text/template/strings.hpp"
#include "text/template/variables.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

using jinja::fail;
using jinja::Text;

/// Marks where the final message ends. It is the one that transformers uses, so that a template
/// which measures or cuts the content acts alike. Its space shows whether the template trims.
constexpr std::string_view final_marker = "CONTINUE_FINAL_MESSAGE_TAG ";

void check_request(const Conversation& conversation) {
  if (conversation.messages.empty()) fail("the conversation has no messages");
  if (!conversation.continue_final_message) return;
  if (conversation.add_generation_prompt) {
    fail("continue_final_message and add_generation_prompt cannot both be true");
  }
  if (!conversation.messages.back()["content"].is_string()) {
    fail("continue_final_message needs a last message with content");
  }
}

/// Drops whatever the template wrote after the final message's content.
Text cut_at_final_marker(const Text& prompt, const std::string& content) {
  const Text core = strip(Text(utf8::sanitize(content)), {}, jinja::Side::both);
  const std::size_t end =
      jinja::find_last(prompt.view(), final_marker.substr(0, final_marker.size() - 1));
  if (end == std::string_view::npos ||
      jinja::find(prompt.view(), core.view()) == std::string_view::npos) {
    fail("continue_final_message cannot be used: the chat template drops part of the last message");
  }
  const bool keeps_spaces = prompt.view().substr(end).starts_with(final_marker);
  return keeps_spaces ? prompt.slice(0, end) : strip(prompt.slice(0, end), {}, jinja::Side::right);
}

}  // namespace

struct ChatTemplate::Compiled {
  std::string source;
  json::Object special_tokens;
  jinja::Body body;
};

ChatTemplate::ChatTemplate(std::string source, json::Object special_tokens) {
  jinja::Body body = jinja::parse(source);
  compiled_ = std::make_shared<const Compiled>(
      Compiled{std::move(source), std::move(special_tokens), std::move(body)});
}

ChatTemplate ChatTemplate::with_tool_use(const ChatTemplate& tool_use) const {
  ChatTemplate both = *this;
  both.tool_use_ = tool_use.compiled_;
  return both;
}

RenderedPrompt ChatTemplate::render(const Conversation& conversation) const {
  check_request(conversation);
  const Compiled& chosen = tool_use_ && !conversation.tools.is_null() ? *tool_use_ : *compiled_;
  const bool continues = conversation.continue_final_message;
  jinja::Budget budget;
  const auto variables =
      jinja::template_variables(conversation, chosen.special_tokens, continues ? final_marker : "");
  Text prompt = jinja::Interpreter(*variables).render(chosen.body);
  if (continues) {
    prompt = cut_at_final_marker(prompt, conversation.messages.back()["content"].as_string());
  }
  return {std::string(prompt.view()), prompt.client_ranges()};
}

const std::string& ChatTemplate::source() const {
  return compiled_->source;
}

}  // namespace troupe
