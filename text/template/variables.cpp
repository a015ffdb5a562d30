#include "text/template/variables.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "text/template/builtins.hpp"
#include "text/utf8.hpp"

namespace troupe::jinja {
namespace {

/// Templates build real special tokens from these, as in '<|' + role + '|>'.
constexpr std::string_view known_roles[] = {"system",    "developer", "user",
                                            "assistant", "tool",      "function",
                                            "model",     "ipython",   "observation"};

Text import_text(std::string_view bytes, Origin origin) {
  return Text(utf8::sanitize(bytes), origin);
}

Value import_value(const json::Value& value, Origin origin, int depth = 0) {
  if (depth > max_value_depth) {
    fail(fmt::format("the conversation nests deeper than the limit of {} levels", max_value_depth));
  }
  if (value.is_string()) return import_text(value.as_string(), origin);
  if (value.is_bool()) return Value::boolean(value.as_bool());
  if (value.is_integer()) return Value::integer(value.as_integer());
  if (value.is_number()) return Value::real(value.as_number());
  if (value.is_array()) {
    check_list_size(value.as_array().size());
    Items items;
    for (const json::Value& item : value.as_array())
      items.push_back(import_value(item, origin, depth + 1));
    return Value::list(std::move(items));
  }
  if (value.is_null()) return {};
  auto members = std::make_shared<Dict>();
  for (const auto& [key, member] : value.as_object()) {
    members->set(import_text(key, origin), import_value(member, origin, depth + 1));
  }
  return Value::dict(std::move(members));
}

const json::Value& reasoning_of(const json::Value& message) {
  for (const std::string_view key : {"reasoning_content", "thinking"}) {
    if (!message[key].is_null()) return message[key];
  }
  return message["reasoning"];
}

/// As transformers does, drops null members and offers reasoning under the names templates read.
Value import_message(const json::Value& message, std::string_view suffix) {
  if (!message.is_object())
    fail(fmt::format("a message is {}, not an object", message.type_name()));
  auto members = std::make_shared<Dict>();
  const Value reasoning = import_value(reasoning_of(message), Origin::client);
  if (!reasoning.is_none()) members->set(Text("thinking"), reasoning);
  for (const auto& [key, value] : message.as_object()) {
    if (value.is_null()) continue;
    const bool is_known_role = key == "role" && value.is_string() &&
                               std::ranges::count(known_roles, value.as_string()) > 0;
    Value member = import_value(value, is_known_role ? Origin::model : Origin::client);
    if (key == "content" && !suffix.empty()) {
      Text content = member.as_text();
      content.append(suffix, Origin::client);
      member = std::move(content);
    }
    members->set(import_text(key, Origin::client), std::move(member));
  }
  if (!reasoning.is_none()) members->set(Text("reasoning_content"), reasoning);
  return Value::dict(std::move(members));
}

void add_client_variables(const json::Value& given, Dict& variables) {
  if (given.is_null()) return;
  if (!given.is_object())
    fail(fmt::format("chat_template_kwargs is {}, not an object", given.type_name()));
  for (const auto& [name, value] : given.as_object()) {
    if (variables.find(name) != nullptr || name == "continue_final_message") {
      fail(fmt::format("chat_template_kwargs cannot set '{}', which the server provides", name));
    }
    variables.set(import_text(name, Origin::client), import_value(value, Origin::client));
  }
}

}  // namespace

std::unique_ptr<Dict> template_variables(const Conversation& conversation,
                                         const json::Object& special_tokens,
                                         std::string_view final_suffix) {
  auto variables = std::make_unique<Dict>();
  for (const auto& [name, builtin] : global_functions()) {
    variables->set(Text(name), Value::function({.name = name, .builtin = builtin}));
  }
  for (const auto& [name, token] : special_tokens) {
    variables->set(import_text(name, Origin::model), import_value(token, Origin::model));
  }
  Items messages;
  for (const json::Value& message : conversation.messages) {
    messages.push_back(
        import_message(message, &message == &conversation.messages.back() ? final_suffix : ""));
  }
  variables->set(Text("messages"), Value::list(std::move(messages)));
  variables->set(Text("tools"), import_value(conversation.tools, Origin::client));
  variables->set(Text("add_generation_prompt"), Value::boolean(conversation.add_generation_prompt));
  add_client_variables(conversation.variables, *variables);
  if (variables->find("documents") == nullptr) variables->set(Text("documents"), {});
  return variables;
}

}  // namespace troupe::jinja
