#pragma once

#include "cli/bench/target.hpp"
#include "net/client/channel.hpp"

namespace troupe::bench {

struct ServerSettings {
  client::Endpoint endpoint;
  Api api = Api::completions;
  std::string model;  // When empty, the first that the server lists.
  json::Object extra_body;
};

/// Throws std::runtime_error when it needs the list of models and gets none.
std::unique_ptr<Target> make_server_target(ServerSettings settings);

}  // namespace troupe::bench
