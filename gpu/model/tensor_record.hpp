#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gpu/model/model_file.hpp"
#include "gpu/model/tensor.hpp"

namespace troupe {

/// Where a file keeps a tensor. If it has a `type`, its reader has checked that the shape fits
/// `bytes` and that they lie inside the file.
struct TensorRecord {
  std::shared_ptr<const ModelFile> file;
  std::string type_name;
  std::optional<ElementType> type;  // None for one that Troupe cannot compute with.
  std::vector<std::int64_t> shape;  // Outermost first, in every format: [rows, columns].
  std::int64_t offset = 0;          // From the start of the file.
  std::int64_t bytes = 0;
  std::vector<std::int64_t> strides;  // In elements. Empty when row-major, as nearly all are.
};

using TensorRecords = std::map<std::string, TensorRecord>;

/// F32, F16 or BF16.
std::optional<ElementType> find_float_type(std::string_view name);

/// None when the size overflows, or a row is not a whole number of the type's blocks.
std::optional<std::int64_t> stored_bytes(ElementType type, const std::vector<std::int64_t>& shape);

/// For formats in which each tensor has its own bytes. The records are of one file.
void refuse_overlap(const TensorRecords& records);

}  // namespace troupe
