#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "net/hub/settings.hpp"

namespace troupe::hub {

/// A fault that another attempt may not meet.
class TransientError : public std::runtime_error {
 public:
  explicit TransientError(const std::string& message, std::chrono::seconds retry_after = {})
      : std::runtime_error(message), retry_after_(retry_after) {}

  std::chrono::seconds retry_after() const { return retry_after_; }

 private:
  std::chrono::seconds retry_after_;
};

/// Counts failed attempts in a row, and waits longer after each.
class Backoff {
 public:
  /// Throws std::runtime_error when the attempts are used up.
  void wait(const TransientError& error);
  void reset() { failures_ = 0; }

 private:
  int failures_ = 0;
};

struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string> headers;  // Names in lower case.

  /// Empty when absent.
  std::string header(const std::string& name) const;
};

/// Takes the body of a 2xx response piece by piece. It may throw.
using BodySink = std::function<void(const HttpResponse&, std::string_view bytes)>;

/// One attempt at a time over kept connections. Follows redirects, and sends the token to the
/// endpoint's origin alone. Network faults, stalls, 408, 429 and 5xx are TransientErrors.
class HttpClient {
 public:
  explicit HttpClient(const Settings& settings);

  HttpResponse get(const std::string& url, std::int64_t first_byte, const BodySink& on_body);

  /// Keeps the X-Linked-* headers of redirects, and stops at one that gives hash and size.
  HttpResponse head(const std::string& url);

  /// The endpoint without path or credentials, for messages.
  const std::string& origin() const { return origin_; }

 private:
  struct Transfer;

  HttpResponse follow(std::string url, std::int64_t first_byte, const BodySink* on_body);
  void perform(const std::string& url, bool with_token, Transfer& transfer);

  const Settings& settings_;
  std::string origin_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace troupe::hub
