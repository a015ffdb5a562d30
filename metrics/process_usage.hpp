#pragma once

#include <cstdint>

namespace troupe {

struct ProcessUsage {
  double cpu_seconds = 0;
  std::int64_t resident_bytes = 0;
  std::int64_t peak_resident_bytes = 0;
};

ProcessUsage read_process_usage();

}  // namespace troupe
