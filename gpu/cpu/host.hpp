#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace troupe::cpu {

// `root` is where /proc and /sys are found. Both versions of cgroups are understood.

/// The cores that this thread may run on, or the container's CPU quota, rounded up, if lower.
int usable_cores(const std::filesystem::path& root = "/");

/// What could be taken without swapping and within the container's limit.
std::int64_t free_memory_bytes(const std::filesystem::path& root = "/");

/// The lowest CPU quota of this process's cgroups and their ancestors, rounded up to whole cores.
std::optional<std::int64_t> quota_cores(const std::filesystem::path& root = "/");

}  // namespace troupe::cpu
