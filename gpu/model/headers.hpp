#pragma once

#include <filesystem>
#include <string_view>

#include "gpu/model/checkpoint.hpp"
#include "gpu/model/config.hpp"

namespace troupe {

/// All that is known of a model before its weights are read.
struct ModelHeaders {
  Checkpoint checkpoint;
  ModelConfig config;
};

/// `path` is a folder or a GGUF file. Throws std::runtime_error: the file, and the remedy.
ModelHeaders read_model_headers(const std::filesystem::path& path, std::string_view rope_scaling);

}  // namespace troupe
