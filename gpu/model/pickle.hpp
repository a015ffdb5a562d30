#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gpu/model/model_file.hpp"

namespace troupe {

/// A view of a storage, as torch.save describes it. Sizes and offsets count elements, and none is
/// negative.
struct PickledTensor {
  std::string name;
  std::string storage_key;
  std::string storage_class;  // "HalfStorage"
  std::int64_t storage_size = 0;
  std::int64_t offset = 0;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;  // As many as `shape` has.
};

// Each reads one pickle as data: nothing is imported, built or called. It knows the records that
// torch.save writes for a dictionary of tensors, and throws std::runtime_error for any other.

std::vector<PickledTensor> unpickle_tensors(FileCursor& cursor);
std::vector<std::string> unpickle_strings(FileCursor& cursor);
void skip_pickle(FileCursor& cursor);

}  // namespace troupe
