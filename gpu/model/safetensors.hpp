#pragma once

#include <filesystem>

#include "gpu/model/tensor_record.hpp"

namespace troupe {

/// Reads and checks the header of one file. Throws std::runtime_error, naming the file.
TensorRecords read_safetensors(const std::filesystem::path& path);

}  // namespace troupe
