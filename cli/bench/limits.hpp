#pragma once

#include <cstdint>

namespace troupe::bench {

inline constexpr int max_targets = 2;
inline constexpr int max_in_flight = 4096;  // Each request in flight has a thread.
inline constexpr int max_requests = 1'000'000;
inline constexpr int max_rounds = 1000;
inline constexpr int max_length_tokens = 2'000'000;
inline constexpr std::uintmax_t max_prompt_file_bytes = 256 << 20;

}  // namespace troupe::bench
