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

bool lists(const std::string& names, const std::string& name) {
  return ("," + names + ",").find("," + name + ",") != std::string::npos;
}

/// A folder that shows a group, and the groups under it.
struct CgroupMount {
  fs::path folder;
  fs::path group = "/";
};

/// Where `group` can be seen. The controller is empty for cgroup v2, which has one tree for all.
CgroupMount find_mount(const fs::path& root, const std::string& controller, const fs::path& group) {
  std::ifstream file(root / "proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string skipped, top, folder, type, options;
    fields >> skipped >> skipped >> skipped >> top >> folder;
    while (fields >> skipped && skipped != "-") {
    }
    fields >> type >> skipped >> options;
    const bool is_tree =
        controller.empty() ? type == "cgroup2" : type == "cgroup" && lists(options, controller);
    if (is_tree && !group.lexically_relative(top).string().starts_with("..")) {
      return {root / fs::path(folder).relative_path(), top};
    }
  }
  return {root / "sys/fs/cgroup" / controller};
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
    if (!unified && !lists(controllers, controller)) continue;
    const CgroupMount mount = find_mount(root, unified ? "" : controller, group);
    folders.push_back(mount.folder);
    for (const fs::path& part : fs::path(group).lexically_relative(mount.group)) {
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

std::optional<std::int64_t> quota_cores(const fs::path& root) {
  std::optional<std::int64_t> least;
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    auto quota = read_limit(folder / "cpu.max");
    auto period = read_limit(folder / "cpu.max", 1);
    if (!period) {
      quota = read_limit(folder / "cpu.cfs_quota_us");
      period = read_limit(folder / "cpu.cfs_period_us");
    }
    if (!quota || !period) continue;
    const std::int64_t cores = (*quota - 1) / *period + 1;
    least = std::min(cores, least.value_or(cores));
  }
  return least;
}

int usable_cores(const fs::path& root) {
  const std::int64_t cores = affinity_cores();
  return static_cast<int>(std::min(cores, quota_cores(root).value_or(cores)));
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
