#pragma once

#include <optional>
#include <stdexcept>
#include <variant>

#include "cli/bench.hpp"
#include "cli/grammar_check.hpp"
#include "cli/inspect.hpp"
#include "cli/pull.hpp"
#include "cli/serve.hpp"

namespace troupe::cli {

/// The options of one subcommand; each has a `run` overload.
using Command =
    std::variant<ServeOptions, BenchOptions, PullOptions, InspectOptions, GrammarCheckOptions>;

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Nothing, when it has printed the help or the version. Throws UsageError.
std::optional<Command> parse_arguments(int argc, const char* const* argv);

}  // namespace troupe::cli
