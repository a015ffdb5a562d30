#pragma once

#include "cli/engine_flags.hpp"
#include "cli/log.hpp"
#include "net/server_options.hpp"

namespace troupe::cli {

struct ServeOptions {
  EngineFlags flags;
  net::ServerOptions server;
  LogFormat log_format = LogFormat::text;
};

/// Returns the exit status.
int run(const ServeOptions& options);

}  // namespace troupe::cli
