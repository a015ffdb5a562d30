#pragma once

#include <string>

#include "gpu/load_backend.hpp"

namespace troupe::cli {

struct InspectOptions {
  std::string model;
  BackendOptions backend;
  bool json = false;
};

/// Returns the exit status, which is 0 also for a model that does not fit.
int run(const InspectOptions& options);

}  // namespace troupe::cli
