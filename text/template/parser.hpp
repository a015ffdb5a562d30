#pragma once

#include <string_view>

#include "text/template/syntax.hpp"

namespace troupe::jinja {

/// Throws TemplateError, naming the line.
Body parse(std::string_view source);

}  // namespace troupe::jinja
