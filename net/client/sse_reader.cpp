#include "net/client/sse_reader.hpp"

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

#include "text/utf8.hpp"

namespace troupe::client {

std::vector<std::string> SseReader::feed(std::string_view bytes) {
  std::vector<std::string> events;
  while (!bytes.empty()) {
    if (std::exchange(after_carriage_return_, false) && bytes.front() == '\n') {
      bytes.remove_prefix(1);
      continue;
    }
    const std::size_t end = bytes.find_first_of("\r\n");
    line_ += bytes.substr(0, end);
    if (line_.size() + data_.size() > max_event_bytes) {
      throw std::runtime_error(fmt::format("an event is longer than {} bytes", max_event_bytes));
    }
    if (end == std::string_view::npos) break;
    after_carriage_return_ = bytes[end] == '\r';
    bytes.remove_prefix(end + 1);
    end_line(events);
  }
  return events;
}

void SseReader::end_line(std::vector<std::string>& events) {
  std::string_view line = line_;
  if (std::exchange(at_first_line_, false)) line = utf8::without_bom(line);
  if (line.empty() && !data_.empty()) {
    data_.pop_back();
    events.push_back(std::exchange(data_, {}));
  } else if (line.starts_with("data:") || line == "data") {
    line.remove_prefix(std::min(line.size(), std::string_view("data:").size()));
    if (line.starts_with(' ')) line.remove_prefix(1);
    data_.append(line).push_back('\n');
  }
  line_.clear();
}

}  // namespace troupe::client
