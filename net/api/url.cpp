#include "net/api/url.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>

namespace troupe::api {
namespace {

/// What follows the scheme; empty for another scheme.
std::string_view after_scheme(std::string_view url) {
  for (const std::string_view scheme : {"http://", "https://"}) {
    if (url.starts_with(scheme)) return url.substr(scheme.size());
  }
  return {};
}

bool needs_no_dns(std::string_view authority) {
  const bool is_v6 = authority.starts_with('[');
  if (is_v6) authority.remove_prefix(1);
  const std::string name(authority.substr(0, authority.find(is_v6 ? ']' : ':')));
  in6_addr address{};
  return name == "localhost" || inet_pton(is_v6 ? AF_INET6 : AF_INET, name.c_str(), &address) == 1;
}

}  // namespace

std::string query_of(std::string_view target) {
  const std::size_t mark = target.find('?');
  return mark == std::string_view::npos ? "" : std::string(target.substr(mark + 1));
}

std::string path_of(std::string_view target) {
  target = target.substr(0, target.find('?'));
  if (const std::string_view rest = after_scheme(target); !rest.empty()) {  // As sent to a proxy.
    target = rest.substr(std::min(rest.find('/'), rest.size()));
  }
  std::string path;
  for (std::size_t at = 0; at < target.size(); ++at) {
    unsigned char byte = 0;
    const char* digits = target.data() + at + 1;
    const bool is_escape = target[at] == '%' && at + 2 < target.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    path += is_escape ? static_cast<char>(byte) : target[at];
    if (is_escape) at += 2;
  }
  if (path.size() > 1 && path.back() == '/') path.pop_back();
  return path;
}

bool is_allowed_origin(std::string_view origin, std::string_view host,
                       std::span<const std::string> allowed) {
  if (std::ranges::find(allowed, origin) != allowed.end()) return true;
  return after_scheme(origin) == host && needs_no_dns(host);
}

}  // namespace troupe::api
