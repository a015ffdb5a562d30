#pragma once

#include <optional>

#include "text/template/chat_template.hpp"

namespace troupe {

/// The conversation with the tools, calls and results that the template would drop written into
/// its messages, in the Hermes form. Nothing when the template needs no such help.
/// All of it is message content, so it counts as the client's text.
std::optional<Conversation> spell_out_tools(const Conversation& conversation,
                                            const TemplateTraits& traits);

}  // namespace troupe
