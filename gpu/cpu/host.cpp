#include "gpu/cpu/host.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace troupe::cpu {
namespace {

namespace fs = std::filesystem;

/// The number at a place among the file's words. No limit is written "max" or -1.
std::optional<std::int64_t> read_limit(const fs::path& path, int place = 0) {
  std::ifstream file(path);
  std::string skipped;
  for (int i = 0; i < place; ++i) file >> skipped;
  std::int64_t number = 0;
  return file >> number && number > 0 ? std::optional(number) : std::nullopt;
}

/// The number after `name` on a line of the file.
std::optional<std::int64_t> read_named(const fs::path& path, std::string_view name) {
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    if (std::int64_t number = 0; word == name && file >> number) return number;
  }
  return std::nullopt;
}

/// This process's groups and their ancestors, any of which may set a limit.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string id, controllers, group;
    std::getline(std::getline(std::getline(fields, id, ':'), controllers, ':'), group);
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    folders.push_back(root / "sys/fs/cgroup" / (unified ? "" : controller));
    for (const fs::path& part : fs::path(group).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

std::int64_t affinity_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

}  // namespace

int usable_cores(const fs::path& root) {
  std::int64_t cores = affinity_cores();
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    auto quota = read_limit(folder / "cpu.max");
    auto period = read_limit(folder / "cpu.max", 1);
    if (!period) {
      quota = read_limit(folder / "cpu.cfs_quota_us");
      period = read_limit(folder / "cpu.cfs_period_us");
    }
    if (quota && period) cores = std::min(cores, (*quota - 1) / *period + 1);
  }
  return static_cast<int>(cores);
}

std::int64_t free_memory_bytes(const fs::path& root) {
  const auto available_kib = read_named(root / "proc/meminfo", "MemAvailable:");
  std::int64_t bytes =
      available_kib ? *available_kib * 1024 : sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE);
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    // Cached files count against the limit too, but give way.
    auto limit = read_limit(folder / "memory.max");
    auto used = read_named(folder / "memory.stat", "anon");
    if (!limit) {
      limit = read_limit(folder / "memory.limit_in_bytes");
      used = read_named(folder / "memory.stat", "total_rss");
    }
    if (limit) bytes = std::min(bytes, *limit - used.value_or(0));
  }
  return std::max<std::int64_t>(bytes, 0);
}

}  // namespace troupe::cpu
