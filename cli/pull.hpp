#pragma once

#include <string>

namespace troupe::cli {

struct PullOptions {
  std::string model;
  bool if_missing = false;
};

/// Returns the exit status.
int run(const PullOptions& options);

}  // namespace troupe::cli
