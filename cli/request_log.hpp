#pragma once

#include <functional>

#include "metrics/request_record.hpp"

namespace troupe::cli {

enum class LogFormat { text, json, off };

/// Writes a line on standard error for each request, without ever blocking the caller: when the
/// reader falls 8,192 lines behind, the oldest are dropped. Null for `off`.
std::function<void(const RequestRecord&)> make_request_log(LogFormat format);

}  // namespace troupe::cli
