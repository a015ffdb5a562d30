#include <catch2/catch.hpp>
#include <cmath>
#include <limits>
#include <random>

#include "tests/support/files.hpp"
#include "text/json/parse.hpp"
#include "text/json/writer.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

TEST_CASE("JSON keeps its key order and number kinds through a round trip") {
  const std::string text = R"({"b":[1,2.0,-3.5e-07,true,null],"a":"温度\n\u0001\"","c":{}})";
  CHECK(json::dump(json::parse(text)) == text);
}

TEST_CASE("JSON is read as people save it") {
  CHECK(json::parse("\xEF\xBB\xBF{\"a\": 1 \r\n}\r\n")["a"].as_integer() == 1);
  CHECK(json::dump(json::parse(R"({"a":1,"b":2,"a":3})")) == R"({"a":3,"b":2})");
}

TEST_CASE("An integer past 64 bits is still a number") {
  const json::Value value = json::parse("[123456789012345678901, 9223372036854775807]");
  CHECK_FALSE(value.as_array()[0].is_integer());
  CHECK(value.as_array()[0].as_number() == Approx(1.2345678901e20));
  CHECK(value.as_array()[1].as_integer() == std::numeric_limits<std::int64_t>::max());
}

TEST_CASE("Malformed JSON is refused") {
  const std::string text =
      GENERATE("", " ", "{", "[1,]", "{\"a\":1,}", "{} {}", "1,2", "1] [2", "{}]", "nul", "nullx",
               "tru", "01", "1.", "-", "\"\xFF\"", "\"a\nb\"", "{'a':1}", "{\"a\" 1}", "[1 2]");
  INFO(text);
  CHECK_THROWS_AS(json::parse(text), json::Error);
}

TEST_CASE("JSON depth has a limit") {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  CHECK(json::parse(nested(json::max_depth)).is_array());
  CHECK_THROWS_WITH(json::parse(nested(100000)), Catch::Contains("deeper"));
}

TEST_CASE("A file's errors name the file") {
  const testing::TempFolder folder;
  folder.write("config.json", "{");
  CHECK_THROWS_WITH(json::parse_file(folder.path() / "config.json"),
                    Catch::Contains("config.json"));
  CHECK_THROWS_WITH(json::parse_file(folder.path() / "gone.json"), Catch::Contains("gone.json"));
}

TEST_CASE("NaN and Infinity are numbers in a file, and errors in a request") {
  const testing::TempFolder folder;
  folder.write("config.json", "{\"a\": [NaN,Infinity\r\n, -Infinity], \"b\": Infinity, \"c\": -1}");
  const json::Value config = json::parse_file(folder.path() / "config.json");
  CHECK(std::isnan(config["a"].as_array().at(0).as_number()));
  CHECK(config["a"].as_array().at(1).as_number() == INFINITY);
  CHECK(config["a"].as_array().at(2).as_number() == -INFINITY);
  CHECK(config["b"].as_number() == INFINITY);
  CHECK(config["c"].as_integer() == -1);
  for (const char* text : {"NaN", "[Infinity]", R"({"a": -Infinity})"}) {
    CHECK_THROWS_AS(json::parse(text), json::Error);
  }
  for (const char* text : {"[NaNs]", "[Infinity 1]", "[-NaN]", "[Inf]", "[NaN,]"}) {
    folder.write("config.json", text);
    CHECK_THROWS_AS(json::parse_file(folder.path() / "config.json"), json::Error);
  }
}

TEST_CASE("Bad UTF-8 is replaced as Python replaces it") {
  CHECK(utf8::sanitize("a\xF0\x9F\xA6") == "a\uFFFD");
  CHECK(utf8::sanitize("\xED\xA0\x80") == "\uFFFD\uFFFD\uFFFD");
  CHECK(utf8::sanitize("\xC0\xAF鬱") == "\uFFFD\uFFFD鬱");
}

TEST_CASE("Any bytes are written as a valid JSON string") {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string bytes(random() % 12, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    REQUIRE(json::parse(json::dump(bytes)).as_string() == utf8::sanitize(bytes));
  }
}

}  // namespace
}  // namespace troupe
