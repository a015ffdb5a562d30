#pragma once

#include <filesystem>
#include <string>

#include "net/hub/resolve_model.hpp"

namespace troupe::cli {

inline constexpr const char* default_model = "HuggingFaceTB/SmolLM2-360M-Instruct";

/// hub::resolve_model, with its progress on standard error.
std::filesystem::path fetch_model(const std::string& model, hub::Refresh refresh);

/// hub::resolve_vocabulary, likewise.
std::filesystem::path fetch_vocabulary(const std::string& model);

}  // namespace troupe::cli
