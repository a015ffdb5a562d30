#pragma once

#include <optional>
#include <string>
#include <vector>

#include "metrics/clock.hpp"

namespace troupe::bench {

/// What the client saw of one request.
struct Sample {
  TimePoint due;  // Latency counts from here, so a client that falls behind hides nothing.
  TimePoint sent;
  TimePoint ended;
  std::vector<TimePoint> deliveries;  // When tokens arrived; a delivery may hold several.
  std::optional<int> prompt_tokens;   // The counts are the server's, from usage.
  std::optional<int> output_tokens;
  std::optional<int> cached_tokens;
  std::optional<int> wanted_output_tokens;  // Set when the reply was told not to end early.
  double decode_bytes = 0;                  // In process: read for the tokens after the first.
  std::string failure;                      // Empty for a success.

  std::optional<double> ttft_ms() const {
    if (deliveries.empty()) return std::nullopt;
    return to_ms(deliveries.front() - due);
  }

  /// None without usage, for one token, and for one delivery.
  std::optional<double> tpot_ms() const {
    if (output_tokens.value_or(0) < 2 || deliveries.size() < 2) return std::nullopt;
    return to_ms(deliveries.back() - deliveries.front()) / (*output_tokens - 1);
  }

  std::optional<double> total_ms() const {
    if (deliveries.empty()) return std::nullopt;
    return to_ms(deliveries.back() - due);
  }
};

/// One round of one case on one target.
struct Run {
  TimePoint start;
  std::vector<Sample> samples;  // In the order they were due; without those that Ctrl-C cut short.
};

}  // namespace troupe::bench
