#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace troupe::hub {

/// What the hub says of a file's bytes. The hash also names its blob in the cache.
struct Checksum {
  std::string hash;  // SHA-256 for a large file, git's blob SHA-1 for a small one.
  std::int64_t size_bytes = 0;
};

/// 40 or 64 hexadecimal digits in lower case, and so safe as a file's name.
bool is_hash(std::string_view text);

/// Reads the whole file. False if it is missing.
bool matches(const std::filesystem::path& file, const Checksum& checksum);

}  // namespace troupe::hub
