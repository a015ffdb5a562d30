#pragma once

#include <optional>
#include <string_view>

#include "text/grammar/strings/string_set.hpp"

// Each throws Refusal, with a clause that names the construct and its offset.

namespace troupe::grammar {

/// The texts that the expression matches from start to end.
AutomatonPtr match_whole(std::string_view regex, CompileBudget& budget);

/// JSON Schema's `pattern`: the texts in which the expression is found. A pattern of the form
/// `^X{m,n}$`, where X is one character, keeps its lengths as counters.
StringSet match_anywhere(std::string_view regex, CompileBudget& budget);

/// `match_anywhere` leaves out the texts that only one of ECMA-262 and Python matches, and this
/// takes them in. So its complement holds the texts that surely do not match.
StringSet may_match_anywhere(std::string_view regex, CompileBudget& budget);

/// The texts of a JSON Schema `format`, built once in a process; none for an unknown format.
std::optional<StringSet> match_format(std::string_view name);

}  // namespace troupe::grammar
