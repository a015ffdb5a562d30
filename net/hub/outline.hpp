#pragma once

#include <filesystem>
#include <string>

#include "net/hub/gguf_files.hpp"
#include "net/hub/repository.hpp"

// An outline of a model: files of the right sizes that hold the headers, and holes in place of the
// tensors. Each function writes one into `folder`, and returns the path that a loader takes.
namespace troupe::hub {

std::filesystem::path outline_gguf(Repository& repository, const GgufModel& model,
                                   const std::filesystem::path& folder);

/// `weights` is one of `weights_files`. Throws std::runtime_error for PyTorch files.
std::filesystem::path outline_folder(Repository& repository, const std::string& weights,
                                     const std::filesystem::path& folder);

}  // namespace troupe::hub
