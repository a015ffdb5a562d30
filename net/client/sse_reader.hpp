#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::client {

inline constexpr std::size_t max_event_bytes = 16 << 20;

/// Cuts a stream of server-sent events into their data, wherever the network has split it.
class SseReader {
 public:
  /// The data of each event that these bytes complete. Throws std::runtime_error for an event of
  /// more than `max_event_bytes`.
  std::vector<std::string> feed(std::string_view bytes);

 private:
  void end_line(std::vector<std::string>& events);

  std::string line_;
  std::string data_;  // Each line with its line feed.
  bool at_first_line_ = true;
  bool after_carriage_return_ = false;
};

}  // namespace troupe::client
