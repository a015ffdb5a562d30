#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "text/json/value.hpp"
#include "text/template/traits.hpp"
#include "text/token.hpp"

namespace troupe {

/// A template that does not parse, raises an exception, or passes a limit.
class TemplateError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Conversation {
  json::Array messages;   // Objects whose `content` is a string or null.
  json::Value tools;      // An array, or null.
  json::Value variables;  // `chat_template_kwargs`: an object, or null.
  bool add_generation_prompt = true;
  bool continue_final_message = false;
  bool may_call_tools = true;  // Otherwise there is no built-in tool prompt.
};

struct RenderedPrompt {
  std::string text;
  std::vector<ByteRange> client_ranges;  // What came from the conversation; sorted and disjoint.
};

/// A model's Jinja chat template. Immutable, and safe to share between threads.
class ChatTemplate {
 public:
  /// `special_tokens` holds variables such as `bos_token`. Throws TemplateError.
  ChatTemplate(std::string source, json::Object special_tokens);

  /// A template that renders with `tool_use` when a conversation has tools, and else as this one.
  ChatTemplate with_tool_use(const ChatTemplate& tool_use) const;

  /// Renders as transformers' `apply_chat_template` does. Throws TemplateError.
  RenderedPrompt render(const Conversation& conversation) const;

  const std::string& source() const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
  std::shared_ptr<const Compiled> tool_use_;  // Null when one template serves for everything.
};

/// What a model says about its prompts, beside its tokenizer.
struct PromptFormat {
  json::Object special_tokens;                // Such as {"eos_token", "<|im_end|>"}.
  std::optional<ChatTemplate> chat_template;  // A base model has none.
  TemplateTraits traits;

  /// The template's prompt, with the built-in tool prompt if the template ignores tools.
  /// Needs a template. Throws TemplateError.
  RenderedPrompt render(const Conversation& conversation) const;
};

/// `template_override`, unless empty, is a file's path or a template's text.
/// Throws std::runtime_error naming the file and the remedy.
PromptFormat load_prompt_format(const std::filesystem::path& folder,
                                const std::string& template_override);

/// `metadata` is an object by GGUF's own keys, and `file` names it in messages. Otherwise the same.
PromptFormat load_prompt_format_from_gguf(const json::Value& metadata,
                                          const std::filesystem::path& file,
                                          const std::string& template_override);

}  // namespace troupe
