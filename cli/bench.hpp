#pragma once

#include <string>

#include "cli/bench/options.hpp"
#include "cli/engine_flags.hpp"

namespace troupe::cli {

struct BenchOptions {
  EngineFlags flags;  // With a URL, only the latency targets are used.
  bench::Options bench;
  bool json = false;
  std::string html_file;
};

/// Returns the exit status: 128 plus the number of a signal that ended it early. Throws after the
/// report if every request to a target failed.
int run(const BenchOptions& options);

}  // namespace troupe::cli
