#pragma once

#include <string>
#include <string_view>

namespace troupe::grammar {

/// RFC 3986's resolution of a reference without a fragment. The base may itself be relative.
std::string resolve_uri(std::string_view base, std::string_view reference);

std::string percent_decode(std::string_view text);

}  // namespace troupe::grammar
