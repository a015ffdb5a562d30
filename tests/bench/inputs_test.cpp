#include <catch2/catch.hpp>

#include "cli/bench/prompt_file.hpp"
#include "cli/bench/words.hpp"
#include "net/client/address.hpp"
#include "tests/support/files.hpp"

namespace troupe::bench {
namespace {

std::vector<Job> read(const std::string& name, const std::string& bytes) {
  const testing::TempFolder folder;
  folder.write(name, bytes);
  return read_prompt_file(folder.path() / name, 77);
}

TEST_CASE("a URL is taken as people write it") {
  const std::vector<std::array<std::string, 3>> urls{
      {"localhost:8000", "http://localhost:8000/v1", ""},
      {"http://localhost:8000/", "http://localhost:8000/v1", ""},
      {"http://localhost/v1/", "http://localhost/v1", ""},
      {"https://localhost/vault", "https://localhost/vault/v1", ""},
      {"https://localhost/v1beta/openai", "https://localhost/v1beta/openai", ""},
      {"http://[::1]:9/v1/chat/completions", "http://[::1]:9/v1", "/chat/completions"},
      {"http://localhost/api/completions", "http://localhost/api", "/completions"},
      {"wss://localhost:9", "https://localhost:9/v1", "/responses"}};
  for (const auto& [url, base, route] : urls) {
    CHECK(client::parse_address(url).base_url() == base);
    CHECK(client::parse_address(url).route == route);
  }
  for (const char* url : {"", "ftp://localhost", "localhost:port", "http://me:pw@localhost",
                          "http://localhost/?key=1", "http://local host"}) {
    CHECK_THROWS_WITH(client::parse_address(url), Catch::Contains("the URL"));
  }
  CHECK(client::parse_address("127.0.0.1").is_loopback);
  CHECK_FALSE(client::parse_address("127.example").is_loopback);
}

TEST_CASE("a prompts file may have a BOM, CRLF and blank lines") {
  const std::vector<Job> lines = read("a.txt", "\xEF\xBB\xBF{one\r\n \r\n two");
  REQUIRE(lines.size() == 2);
  CHECK(lines[0].prompt == "{one");
  CHECK(lines[1].prompt == " two");

  const std::vector<Job> records =
      read("prompts",
           "\xEF\xBB\xBF{\"prompt\":\"a\\nb\",\"max_tokens\":5}\r\n\r\n\"bare\"\r\n"
           R"({"messages":[{"role":"user","content":"hi"}]})");
  REQUIRE(records.size() == 3);
  CHECK(records[0].prompt == "a\nb");
  CHECK(records[0].max_tokens == 5);
  CHECK(records[1].prompt == "bare");
  CHECK(records[1].max_tokens == 77);
  CHECK(records[2].messages.at(0)["content"].as_string() == "hi");
}

TEST_CASE("a bad line is named") {
  const std::string line = GENERATE(
      "{oops", "[]", R"({"text":"a"})", R"({"prompt":7})", R"({"prompt":""})", R"({"messages":[]})",
      R"({"messages":["a"]})", R"({"prompt":"a","messages":[]})",
      R"({"prompt":"a","max_tokens":0})", R"({"prompt":"a","max_tokens":"9"})", "\"\xFF\"");
  CHECK_THROWS_WITH(read("a.jsonl", "\"good\"\n\n" + line), Catch::Contains("a.jsonl, line 3: "));
}

TEST_CASE("a prompts file that is empty or UTF-16 is refused") {
  CHECK_THROWS_WITH(read("a.txt", "\r\n \n"), Catch::Contains("a.txt is empty"));
  CHECK_THROWS_WITH(read("a.txt", std::string("h\0i\0", 4)), Catch::Contains("as UTF-8"));
}

TEST_CASE("outside text becomes one short, valid line") {
  CHECK(one_line("a\x1B[2J\nb\xC2\x9B\xC3\xA9\xFF\r\n") == "a [2J b \xC3\xA9\xEF\xBF\xBD");
  CHECK(one_line(std::string(1000, 'x')) == std::string(300, 'x') + "...");
}

}  // namespace
}  // namespace troupe::bench
