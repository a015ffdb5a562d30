#pragma once

#include <string>
#include <string_view>

namespace troupe::client {

/// Where an OpenAI-compatible API is.
struct Address {
  std::string scheme;     // "http" or "https", also for a WebSocket URL.
  std::string authority;  // The host, with the port if one was given.
  std::string base_path;  // "/v1"
  std::string route;      // "/chat/completions" if the URL went on to name it, or else empty.
  bool is_loopback = false;

  std::string base_url() const { return scheme + "://" + authority + base_path; }
};

/// Takes a URL with or without its scheme, /v1 and a route. Throws std::runtime_error.
Address parse_address(std::string_view url);

}  // namespace troupe::client
