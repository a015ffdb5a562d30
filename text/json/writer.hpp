#pragma once

#include <string>
#include <string_view>

#include "text/json/value.hpp"

namespace troupe::json {

/// Compact and always valid JSON: bad UTF-8 becomes U+FFFD, and a number that is not finite null.
std::string dump(const Value& value);

void append(std::string& out, const Value& value);
void append_quoted(std::string& out, std::string_view text);

}  // namespace troupe::json
