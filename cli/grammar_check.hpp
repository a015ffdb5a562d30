#pragma once

#include <string>

namespace troupe::cli {

struct GrammarCheckOptions {
  std::string model;
  std::string file;
  bool formats_bind = true;
  bool flexible_whitespace = false;
};

/// Returns the exit status.
int run(const GrammarCheckOptions& options);

}  // namespace troupe::cli
