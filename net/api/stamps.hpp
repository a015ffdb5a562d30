#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace troupe::api {

/// The prefix and 128 bits from the system's secure source. An id is all that it takes to read a
/// stored response, so it must not be guessable.
std::string random_id(std::string_view prefix);

/// For `created` fields only: durations come from the engine's monotonic clock.
std::int64_t unix_seconds();

}  // namespace troupe::api
