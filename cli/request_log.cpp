#include "cli/request_log.hpp"

#include <spdlog/async_logger.h>
#include <spdlog/details/thread_pool.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "text/json/writer.hpp"

namespace troupe::cli {

std::function<void(const RequestRecord&)> make_request_log(LogFormat format) {
  if (format == LogFormat::off) return nullptr;
  constexpr std::size_t max_pending_lines = 8192;
  auto writer = std::make_shared<spdlog::details::thread_pool>(max_pending_lines, 1);
  auto log = std::make_shared<spdlog::async_logger>(
      "requests", std::make_shared<spdlog::sinks::stderr_sink_mt>(), writer,
      spdlog::async_overflow_policy::overrun_oldest);
  log->set_pattern(
      format == LogFormat::json ? R"({"time":"%Y-%m-%dT%T.%eZ",%v)" : "%Y-%m-%dT%T.%eZ %v",
      spdlog::pattern_time_type::utc);
  return [writer, log, format](const RequestRecord& record) {
    // The pattern has already opened the JSON object.
    log->info(format == LogFormat::json ? json::dump(to_json(record)).substr(1)
                                        : to_log_line(record));
  };
}

}  // namespace troupe::cli
