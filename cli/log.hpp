#pragma once

#include <memory>

#include "metrics/request_record.hpp"

namespace troupe::cli {

enum class LogFormat { text, json, off };

/// The server's log on standard error. It never blocks a caller: when the reader falls 8,192 lines
/// behind, the oldest are dropped. spdlog's own functions write to it too.
class Log {
 public:
  explicit Log(LogFormat format);
  /// Waits a second at most for the last lines to be read.
  ~Log();
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;

  void write(const RequestRecord& record);

 private:
  struct Writer;
  LogFormat format_;
  std::unique_ptr<Writer> writer_;
};

}  // namespace troupe::cli
