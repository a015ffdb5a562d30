#pragma once

#include <filesystem>

#include "gpu/model/tensor_record.hpp"

namespace troupe {

/// The tensors of a dictionary that torch.save wrote, as a zip archive or in the form before
/// PyTorch 1.6. Nothing in the file is run. Throws std::runtime_error, naming the file.
TensorRecords read_pytorch(const std::filesystem::path& path);

}  // namespace troupe
