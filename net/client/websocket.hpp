#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "net/client/channel.hpp"

namespace troupe::client {

/// An open WebSocket. Calls block and throw std::runtime_error; pings are answered while reading.
class WebSocket {
 public:
  /// `endpoint` outlives the socket.
  WebSocket(const Endpoint& endpoint, std::string_view route);
  ~WebSocket();

  void write(std::string_view text);
  /// One message, of at most `max_event_bytes`.
  std::string read();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace troupe::client
