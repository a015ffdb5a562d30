#pragma once

#include <functional>

#include "actors/engine.hpp"
#include "net/api/response_store.hpp"
#include "net/server_options.hpp"

namespace troupe::net {

/// Runs a task on the server's thread, later. A copy may be called from any thread for as long as
/// the engine lives; once the server has stopped, the task is dropped.
using Post = std::function<void(std::function<void()>)>;

/// What all connections share. Like everything in net/, it belongs to the server's thread.
struct Services {
  Engine& engine;
  const ServerOptions& options;
  Post post;
  api::ResponseStore responses;
  bool stopping = false;
};

}  // namespace troupe::net
