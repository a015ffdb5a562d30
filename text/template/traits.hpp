#pragma once

#include <string>

namespace troupe {

class ChatTemplate;

/// How a model writes a tool call.
enum class CallForm {
  hermes,  // <tool_call>\n{"name": "f", "arguments": {…}}\n</tool_call>
  llama3,  // {"name": "f", "parameters": {…}}, as the whole reply
  other,
};

/// What a chat template does with tools and reasoning.
struct TemplateTraits {
  bool shows_tools = false;  // Otherwise the built-in tool prompt does, in the Hermes form.
  bool shows_calls = false;  // An earlier message's `tool_calls`.
  bool takes_system = true;
  bool mentions_think = false;
  CallForm call_form = CallForm::hermes;
  std::string other_opener;  // The tag that starts a call in another form, if it has one.
};

/// Learns them by rendering a few small conversations, since a template's text says little.
TemplateTraits find_traits(const ChatTemplate& chat_template);

}  // namespace troupe
