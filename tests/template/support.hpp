#pragma once

#include <string>

#include "tests/support/files.hpp"
#include "tests/template/cases.hpp"
#include "text/json/parse.hpp"

namespace troupe::testing {

/// A file under tests/template/data/.
inline json::Value template_data(const std::string& name) {
  return json::parse_file(fixture("template/data/" + name));
}

inline json::Value message(const std::string& role, const std::string& content) {
  return json::Object{{"role", role}, {"content", content}};
}

inline Conversation question(const std::string& content = "Hi") {
  return {.messages = {message("user", content)}};
}

inline RenderedPrompt render(const std::string& source,
                             const Conversation& conversation = question()) {
  return ChatTemplate(source, special_tokens()).render(conversation);
}

/// The message of the TemplateError, or a note that there was none.
inline std::string refusal(const std::string& source,
                           const Conversation& conversation = question()) {
  try {
    render(source, conversation);
    return "(rendered)";
  } catch (const TemplateError& error) {
    return error.what();
  }
}

}  // namespace troupe::testing
