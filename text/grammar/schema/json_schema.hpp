#pragma once

#include "text/grammar/constraint.hpp"
#include "text/grammar/grammar.hpp"

namespace troupe::grammar {

/// Adds the rules for the JSON that a schema allows, and returns their root. Throws Refusal.
Symbol add_json_schema(Grammar& grammar, const json::Value& schema, const JsonOptions& options,
                       CompileBudget& budget);

}  // namespace troupe::grammar
