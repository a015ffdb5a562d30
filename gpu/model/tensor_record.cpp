#include "gpu/model/tensor_record.hpp"

#include <algorithm>
#include <utility>

namespace troupe {

std::optional<ElementType> find_float_type(std::string_view name) {
  const auto* found = std::ranges::find(float_types, name, element_name);
  return found == float_types.end() ? std::nullopt : std::optional(*found);
}

std::optional<std::int64_t> stored_bytes(ElementType type, const std::vector<std::int64_t>& shape) {
  if ((shape.empty() ? 1 : shape.back()) % block_values(type) != 0) return std::nullopt;
  std::int64_t values = 1;
  for (const std::int64_t size : shape) {
    if (__builtin_mul_overflow(values, size, &values)) return std::nullopt;
  }
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(values / block_values(type), block_bytes(type), &bytes)) return {};
  return bytes;
}

void refuse_overlap(const TensorRecords& records) {
  std::vector<std::pair<std::int64_t, std::int64_t>> ranges;
  for (const auto& [name, record] : records) {
    ranges.emplace_back(record.offset, record.offset + record.bytes);
  }
  std::ranges::sort(ranges);
  const auto overlap = [](const auto& left, const auto& right) {
    return left.second > right.first;
  };
  if (std::ranges::adjacent_find(ranges, overlap) != ranges.end()) {
    fail_damaged(records.begin()->second.file->path(), "two tensors overlap");
  }
}

}  // namespace troupe
