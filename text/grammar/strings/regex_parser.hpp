#pragma once

#include <string_view>

#include "text/grammar/strings/expression.hpp"

namespace troupe::grammar {

inline constexpr int max_regex_depth = 100;

/// What to do with the texts on which ECMA-262 and Python disagree.
enum class Disputed { left_out, taken_in };

/// Reads ECMA-262's syntax, and the spellings of Python and Rust that do not clash with it.
/// Throws Refusal.
Expression parse_regex(std::string_view regex, Disputed disputed, CompileBudget& budget);

}  // namespace troupe::grammar
