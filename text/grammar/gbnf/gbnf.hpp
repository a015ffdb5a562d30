#pragma once

#include <string_view>

#include "text/grammar/grammar.hpp"
#include "text/grammar/refusal.hpp"

namespace troupe::grammar {

/// Adds a grammar in GBNF, and returns its `root`. Throws Refusal, naming the line and column.
Symbol add_gbnf(Grammar& grammar, std::string_view text, CompileBudget& budget);

}  // namespace troupe::grammar
