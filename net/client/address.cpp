#include "net/client/address.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <cctype>
#include <memory>
#include <stdexcept>

namespace troupe::client {
namespace {

/// Whether a segment of the path starts like "v1" or "v1beta".
bool has_version(const std::string& path) {
  for (auto at = path.find("/v"); at != std::string::npos; at = path.find("/v", at + 1)) {
    if (std::isdigit(static_cast<unsigned char>(path[at + 2])) != 0) return true;
  }
  return false;
}

void split_path(std::string path, Address& address) {
  while (path.ends_with('/')) path.pop_back();
  for (const std::string_view route : {"/chat/completions", "/completions", "/responses"}) {
    if (!path.ends_with(route)) continue;
    address.route = route;
    path.resize(path.size() - route.size());
    break;
  }
  address.base_path = has_version(path) || !address.route.empty() ? path : path + "/v1";
}

bool names_loopback(const std::string& host) {
  const auto is_numeric = [](unsigned char c) { return c == '.' || std::isdigit(c) != 0; };
  return host == "localhost" || host == "[::1]" || host == "0.0.0.0" ||
         (host.starts_with("127.") && std::ranges::all_of(host, is_numeric));
}

}  // namespace

Address parse_address(std::string_view url) {
  std::string text(url);
  if (text.find("://") == std::string::npos) text.insert(0, "http://");
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* value = nullptr;
    curl_url_get(parsed.get(), which, &value, 0);
    std::string copy = value != nullptr ? value : "";
    curl_free(value);
    return copy;
  };
  // Messages do not quote the URL, which may hold a password.
  const CURLUcode code =
      curl_url_set(parsed.get(), CURLUPART_URL, text.c_str(), CURLU_NON_SUPPORT_SCHEME);
  const std::string scheme = part(CURLUPART_SCHEME);
  const bool is_websocket = scheme == "ws" || scheme == "wss";
  if (code != CURLUE_OK || (scheme != "http" && scheme != "https" && !is_websocket)) {
    throw std::runtime_error("the URL should look like http://127.0.0.1:8000");
  }
  if (!(part(CURLUPART_USER) + part(CURLUPART_PASSWORD) + part(CURLUPART_QUERY)).empty()) {
    throw std::runtime_error(
        "the URL may hold no user, password or query; give a key by --api-key");
  }
  const std::string host = part(CURLUPART_HOST);
  const std::string port = part(CURLUPART_PORT);
  Address address{.scheme = scheme == "https" || scheme == "wss" ? "https" : "http",
                  .authority = port.empty() ? host : host + ":" + port,
                  .is_loopback = names_loopback(host)};
  split_path(part(CURLUPART_PATH), address);
  if (is_websocket) address.route = "/responses";
  return address;
}

}  // namespace troupe::client
