#pragma once

#include <string_view>

#include "text/grammar/strings/expression.hpp"

namespace troupe::grammar {

inline constexpr int max_regex_depth = 100;

/// Reads ECMA-262's syntax, and the spellings of Python and Rust that do not clash with it.
/// Throws Refusal.
Expression parse_regex(std::string_view regex, CompileBudget& budget);

}  // namespace troupe::grammar
