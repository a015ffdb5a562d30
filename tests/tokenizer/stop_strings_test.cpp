#include "text/tokenizer/stop_strings.hpp"

#include <catch2/catch.hpp>
#include <random>

namespace troupe {
namespace {

struct Outcome {
  std::string sent;
  std::optional<std::string> matched;
};

/// What may have been sent once `text` has arrived, by trying every place.
Outcome plain_search(const std::string& text, const std::vector<std::string>& stops,
                     bool include_stop) {
  for (std::size_t end = 1; end <= text.size(); ++end) {
    for (std::size_t begin = 0; begin < end; ++begin) {
      for (const std::string& stop : stops) {
        if (text.compare(begin, end - begin, stop) != 0) continue;
        return {text.substr(0, include_stop ? end : begin), stop};
      }
    }
  }
  for (std::size_t begin = 0; begin < text.size() && !include_stop; ++begin) {
    for (const std::string& stop : stops) {
      if (stop.starts_with(text.substr(begin))) return {text.substr(0, begin), std::nullopt};
    }
  }
  return {text, std::nullopt};
}

TEST_CASE("no part of a stop that spans tokens is sent") {
  StopStrings stops({"lo wo"}, false);
  CHECK(stops.push("Hello") == "Hel");
  CHECK_FALSE(stops.matched());
  CHECK(stops.push(" world").empty());
  CHECK(stops.matched() == "lo wo");
  CHECK(stops.push("more").empty());
  CHECK(stops.finish().empty());
}

TEST_CASE("half a stop at the very end is flushed once") {
  StopStrings stops({"END"}, false);
  CHECK(stops.push("the EN") == "the ");
  CHECK(stops.finish() == "EN");
  CHECK(stops.finish().empty());
  CHECK_FALSE(stops.matched());
}

TEST_CASE("the stop that ends first wins, and then the longest") {
  CHECK(StopStrings({"abcd", "bc"}, false).push("xabcd") == "xa");
  CHECK(StopStrings({"bc", "abc"}, false).push("xabcd") == "x");
  CHECK(StopStrings({"abcd", "bc"}, true).push("xabcd") == "xabc");
}

TEST_CASE("randomly cut text gives what a plain search gives") {
  std::mt19937 random(1);
  const auto random_text = [&random](std::size_t length) {
    std::string text;
    for (; length > 0; --length) text += std::array{"a", "a", "a", "b", "é", "è"}[random() % 6];
    return text;
  };
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::string> stops(random() % 4);
    for (std::string& stop : stops) stop = random_text(1 + random() % 7);
    const bool include_stop = random() % 4 == 0;
    StopStrings matcher(stops, include_stop);
    std::string text;
    std::string sent;
    for (int piece = 0; piece < 10; ++piece) {
      const std::string next = random_text(random() % 4);
      text += next;
      sent += matcher.push(next);
      const Outcome expected = plain_search(text, stops, include_stop);
      REQUIRE(sent == expected.sent);
      REQUIRE(matcher.matched() == expected.matched);
    }
    REQUIRE(sent + matcher.finish() == (matcher.matched() ? sent : text));
  }
}

// In quadratic time this would outlast the suite's time limit.
TEST_CASE("a long stop that nearly matches everywhere is found") {
  StopStrings stops({std::string(2'000'000, 'a') + "b"}, false);
  std::size_t sent = 0;
  for (int i = 0; i < 5'000'000; ++i) sent += stops.push("a").size();
  CHECK(stops.push("b").empty());
  CHECK(stops.matched().has_value());
  CHECK(sent == 3'000'000);
}

}  // namespace
}  // namespace troupe
