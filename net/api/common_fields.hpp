#pragma once

#include <optional>
#include <string_view>

#include "actors/engine.hpp"
#include "net/api/field.hpp"

namespace troupe::api {

/// Throws a 404 for another name than the served model's. An empty one stands for it.
void check_model(std::string_view name, const ModelInfo& model);

/// The fields that every generation route spells alike, `model` among them. Only types and sizes
/// are checked here: ranges are the engine's.
Request read_common_fields(const Field& body, const ModelInfo& model);

/// A limit on the output for the routes where a reply without tokens means nothing.
std::optional<int> read_positive(const Field& field);

/// `verbosity`, or the Responses API's `text.verbosity`.
void require_default_verbosity(const Field& verbosity);

}  // namespace troupe::api
