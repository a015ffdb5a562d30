#pragma once

#include "text/template/chat_template.hpp"

namespace troupe::testing {

/// The same as in reference.py.
inline json::Object special_tokens() {
  return {{"bos_token", "<s>"}, {"eos_token", "</s>"}};
}

/// From an object with `messages`, and perhaps `tools`, `variables`, `generate` and `continue`.
inline Conversation conversation_of(const json::Value& entry) {
  return {.messages = entry["messages"].as_array(),
          .tools = entry["tools"],
          .variables = entry["variables"],
          .add_generation_prompt = entry["generate"] != json::Value(false),
          .continue_final_message = entry["continue"] == json::Value(true)};
}

}  // namespace troupe::testing
