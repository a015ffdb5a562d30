#pragma once

#include <memory>

#include "text/template/chat_template.hpp"
#include "text/template/value.hpp"

namespace troupe::jinja {

/// Everything that a template can name, with the conversation's strings marked as the client's.
/// `final_suffix` is added to the last message's content. Throws TemplateError.
std::unique_ptr<Dict> template_variables(const Conversation& conversation,
                                         const json::Object& special_tokens,
                                         std::string_view final_suffix);

}  // namespace troupe::jinja
