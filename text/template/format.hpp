#pragma once

#include "text/template/value.hpp"

namespace troupe::jinja {

/// `pattern % values`, where `values` is a tuple, a mapping or a single value.
Text format_percent(const Text& pattern, const Value& values);

/// `pattern.format(...)`.
Text format_braces(const Text& pattern, const Arguments& arguments);

}  // namespace troupe::jinja
