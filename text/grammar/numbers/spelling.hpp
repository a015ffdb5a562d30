#pragma once

#include <string>
#include <string_view>

#include "text/grammar/numbers/members.hpp"
#include "text/grammar/numbers/number_set.hpp"

namespace troupe::grammar::numbers {

// For members, which take an exponent only after one digit, not 0, and any fraction.
NumberSet::Continuation continue_member(const Members& members, std::string_view prefix);
std::string represent_member(const Members& members, std::string_view prefix);

// For every spelling that stays finite as a double.
NumberSet::Continuation continue_any(std::string_view prefix);
std::string represent_any(std::string_view prefix);

}  // namespace troupe::grammar::numbers
