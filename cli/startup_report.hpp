#pragma once

#include <string>

#include "actors/engine.hpp"

namespace troupe::cli {

/// The device, its memory, and the speed that the memory allows, in a few lines.
std::string startup_report(const ModelInfo& model);

/// A curl command that streams a reply from this server.
std::string sample_request(const ModelInfo& model, const std::string& url);

}  // namespace troupe::cli
