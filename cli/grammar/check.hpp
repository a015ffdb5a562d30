#pragma once

#include <memory>
#include <string_view>

#include "text/grammar/constraint.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace troupe::cli {

/// Feeds each case's instances through the masks, all over one cache that starts empty. Prints a
/// line for each case, and a summary on standard error. Throws std::runtime_error if it cannot.
void check_cases(const std::shared_ptr<const Tokenizer>& tokenizer, std::string_view cases,
                 const grammar::JsonOptions& options);

}  // namespace troupe::cli
