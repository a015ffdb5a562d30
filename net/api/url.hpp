#pragma once

#include <span>
#include <string>
#include <string_view>

namespace troupe::api {

/// A request target's path: percent-decoded, without the query or a final slash.
std::string path_of(std::string_view target);

/// What follows the question mark, as it was sent.
std::string query_of(std::string_view target);

/// Whether a web page from `origin` may call the server that it reached as `host`.
///
/// The server's own pages may, but only under `localhost` or an address: any site can point its own
/// name at 127.0.0.1, and its pages then have the same origin as the server.
bool is_allowed_origin(std::string_view origin, std::string_view host,
                       std::span<const std::string> allowed);

}  // namespace troupe::api
