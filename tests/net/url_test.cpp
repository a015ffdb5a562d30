#include "net/api/url.hpp"

#include <catch2/catch.hpp>

namespace troupe::api {
namespace {

TEST_CASE("a target's path is decoded once, and broken escapes stay") {
  CHECK(path_of("/v1/models/a%2Fb%2541?x=%41") == "/v1/models/a/b%41");
  CHECK(path_of("/health/") == "/health");
  CHECK(path_of("/") == "/");
  CHECK(path_of("http://localhost:8000/health") == "/health");
  for (const char* broken : {"/%", "/%4", "/%4z", "/%-1"}) CHECK(path_of(broken) == broken);
}

TEST_CASE("a page may call its own server only under a name that no site can claim") {
  const auto own = [](const std::string& host) {
    return is_allowed_origin("http://" + host, host, {});
  };
  for (const char* host : {"localhost:8000", "127.0.0.1:8000", "[::1]:8000", "192.0.2.1"}) {
    CHECK(own(host));
  }
  for (const char* host : {"site.example", "localhost.site.example:80", "127.0.0.1.example", ""}) {
    CHECK_FALSE(own(host));
  }
  CHECK_FALSE(is_allowed_origin("http://localhost:3000", "localhost:8000", {}));
  CHECK_FALSE(is_allowed_origin("null", "localhost", {}));
}

TEST_CASE("a listed origin may call the server under any name") {
  const std::vector<std::string> allowed{"https://chat.example"};
  CHECK(is_allowed_origin("https://chat.example", "api.example", allowed));
  CHECK_FALSE(is_allowed_origin("https://chat.example.net", "api.example", allowed));
}

}  // namespace
}  // namespace troupe::api
