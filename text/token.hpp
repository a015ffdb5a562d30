#pragma once

#include <cstddef>
#include <cstdint>

namespace troupe {

using TokenId = std::int32_t;

/// The bytes [begin, end) of a text.
struct ByteRange {
  std::size_t begin = 0;
  std::size_t end = 0;

  bool operator==(const ByteRange&) const = default;
};

}  // namespace troupe
