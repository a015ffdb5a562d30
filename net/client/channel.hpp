#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "net/client/address.hpp"

namespace troupe::client {

struct Endpoint {
  Address address;
  std::string api_key;
  std::chrono::seconds timeout{600};        // Of silence.
  const std::atomic<bool>* stop = nullptr;  // Once set, every wait ends within about a second.
};

/// A wait ended by the timeout or by `stop`, not by the server.
class GaveUp : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct HttpReply {
  long status = 0;
  std::string body;  // Its first MiB.
};

/// One connection, kept between calls, with TLS and proxies from libcurl. Use it either for HTTP or
/// for raw bytes. Calls block, follow no redirect, and throw std::runtime_error.
class Channel {
 public:
  /// `endpoint` outlives the channel.
  explicit Channel(const Endpoint& endpoint);

  using BodySink = std::function<void(std::string_view bytes)>;

  HttpReply get(std::string_view route);
  /// Posts JSON. `on_body` takes the body of a 2xx reply as it arrives, and may throw.
  HttpReply post(std::string_view route, const std::string& body, const BodySink& on_body);

  void connect();
  /// Each moves at least one byte.
  std::size_t send(std::span<const char> bytes);
  std::size_t receive(std::span<char> bytes);

 private:
  struct Transfer;

  HttpReply perform(std::string_view route, const BodySink& on_body);
  void wait_for(short poll_event) const;

  const Endpoint& endpoint_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace troupe::client
