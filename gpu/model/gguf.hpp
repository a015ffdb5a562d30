#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "gpu/model/tensor_record.hpp"
#include "text/json/value.hpp"

namespace troupe {

struct Gguf {
  std::filesystem::path path;  // Of the first part.
  json::Value metadata;        // An object, with the file's own flat keys.
  TensorRecords records;
};

// Each throws std::runtime_error with one line: the file, and the remedy.

/// Reads and checks the headers of a model's parts, given any of them.
Gguf read_gguf(const std::filesystem::path& path);

/// The first part's path and metadata alone, for which the tensors need not be whole.
Gguf read_gguf_metadata(const std::filesystem::path& path);

/// One file for each GGUF model in the folder, by name. Image projectors are left out.
std::vector<std::filesystem::path> list_gguf_models(const std::filesystem::path& folder);

}  // namespace troupe
