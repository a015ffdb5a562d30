#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "gpu/model/model_file.hpp"

namespace troupe {

struct FileRange {
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
};

/// Where a zip or zip64 archive keeps each member, inside the file. Throws std::runtime_error for
/// damage and for a compressed member. Checksums are not compared.
std::map<std::string, FileRange> list_zip(const ModelFile& file);

}  // namespace troupe
