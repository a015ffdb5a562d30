#pragma once

#include "actors/engine.hpp"
#include "net/api/call.hpp"

namespace troupe::api {

/// `POST /v1/completions`. The model must outlive the call. Throws Error.
Call parse_completion(const json::Value& body, const ModelInfo& model);

}  // namespace troupe::api
