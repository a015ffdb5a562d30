#include "cli/pull.hpp"

#include <cstdio>
#include <stdexcept>

#include "cli/fetch_model.hpp"

namespace troupe::cli {

int run(const PullOptions& options) {
  const hub::Refresh refresh = options.if_missing ? hub::Refresh::if_missing : hub::Refresh::always;
  const std::filesystem::path path = fetch_model(options.model, refresh);
  if (std::puts(path.c_str()) == EOF || std::fflush(stdout) == EOF) {
    throw std::runtime_error("cannot write to standard output");
  }
  return 0;
}

}  // namespace troupe::cli
