#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace troupe::bench {

/// A server's or user's text as valid UTF-8 of at most 300 characters, none of them a control.
std::string one_line(std::string_view text);

/// Three or more significant digits without an exponent; "-" for none.
std::string figure(std::optional<double> value);

/// "1 request", "2 requests".
std::string count_of(long long count, std::string_view noun);

/// "A" for the first target, "B" for the second.
std::string letter_of(std::size_t target);

}  // namespace troupe::bench
