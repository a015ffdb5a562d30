#include "metrics/process_usage.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

namespace troupe {

ProcessUsage read_process_usage() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const auto seconds = [](timeval time) { return time.tv_sec + time.tv_usec / 1e6; };
  std::int64_t mapped_pages = 0;
  std::int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return {.cpu_seconds = seconds(usage.ru_utime) + seconds(usage.ru_stime),
          .resident_bytes = resident_pages * sysconf(_SC_PAGESIZE),
          .peak_resident_bytes = std::int64_t{usage.ru_maxrss} * 1024};
}

}  // namespace troupe
