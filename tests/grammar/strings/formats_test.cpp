#include <arpa/inet.h>
#include <fmt/core.h>

#include <catch2/catch.hpp>
#include <chrono>

#include "tests/grammar/strings/samples.hpp"
#include "text/grammar/strings/regex.hpp"

namespace troupe::grammar::samples {
namespace {

void check_format(std::string_view name, const std::vector<std::string>& valid,
                  const std::vector<std::string>& invalid) {
  CAPTURE(name);
  const StringSet strings = match_format(name).value();
  const auto holds = [&](const std::string& text) { return strings.holds(text); };
  CHECK(disagreements(valid, holds, [](const auto&) { return true; }) == no_texts);
  CHECK(disagreements(invalid, holds, [](const auto&) { return false; }) == no_texts);
}

TEST_CASE("the date format follows the calendar") {
  const StringSet dates = match_format("date").value();
  std::vector<std::string> texts;
  for (const int year : {1, 4, 100, 400, 1900, 2000, 2023, 2024, 2096, 2100, 9999}) {
    for (int day = 0; day < 14 * 33; ++day) {
      texts.push_back(fmt::format("{:04}-{:02}-{:02}", year, day / 33, day % 33));
    }
  }
  const auto is_real = [](const std::string& text) {
    return std::chrono::year_month_day(std::chrono::year(std::stoi(text)),
                                       std::chrono::month(std::stoi(text.substr(5))),
                                       std::chrono::day(std::stoi(text.substr(8))))
        .ok();
  };
  CHECK(disagreements(
            texts, [&](const auto& text) { return dates.holds(text); }, is_real) == no_texts);
  CompileBudget budget;
  CHECK(dates.count_up_to(unlimited, budget) == 3'652'059);  // Python's date.max.toordinal()
}

TEST_CASE("the address formats agree with inet_pton") {
  std::mt19937 random(7);
  const std::vector<std::string> numbers{"0", "9", "10", "199", "249", "255", "256", "01", ""};
  const std::vector<std::string> groups{"0",    "1", "aB", "fff",   "0db8",
                                        "ffff", "",  "",   "12345", "1.2.3.4"};
  for (const bool six : {false, true}) {
    const std::vector<std::string>& parts = six ? groups : numbers;
    std::vector<std::string> texts(20000);
    for (std::string& text : texts) {
      for (auto count = below(random, six ? 10 : 5); count > 0; --count) {
        text += parts[below(random, parts.size())] + (six ? ":" : ".");
      }
      text += parts[below(random, parts.size())];
    }
    const StringSet addresses = match_format(six ? "ipv6" : "ipv4").value();
    const auto parses = [&](const std::string& text) {
      in6_addr address{};
      return inet_pton(six ? AF_INET6 : AF_INET, text.c_str(), &address) == 1;
    };
    CHECK(std::ranges::count_if(texts, parses) > 500);
    CHECK(disagreements(
              texts, [&](const auto& text) { return addresses.holds(text); }, parses) == no_texts);
  }
}

TEST_CASE("the formats of time follow RFC 3339") {
  check_format("time", {"23:59:59Z", "00:00:00.123456+05:30", "08:30:06z"},
               {"12:00:00", "24:00:00Z", "12:60:00Z", "12:00:60Z", "12:00:00.Z", "12:00:00+24:00"});
  check_format("date-time", {"1985-04-12T23:20:50.52Z", "2024-02-29t16:39:57-08:00"},
               {"2023-02-29T00:00:00Z", "2024-01-01 00:00:00Z", "2024-01-01T00:00:00",
                "0000-01-01T00:00:00Z"});
  check_format("duration", {"P1Y2M3DT4H5M6S", "PT36H", "P2W", "P1M", "PT1M30S", "P1DT12H"},
               {"P", "PT", "P1YT", "P1D2H", "P2D1Y", "P1Y2W", "PT1D", "1D"});
}

TEST_CASE("the formats of names follow their RFCs") {
  const std::string label(63, 'a');
  const std::string longest = fmt::format("{0}.{0}.{0}.{1}", label, label.substr(2));
  for (const char* name : {"hostname", "idn-hostname"}) {
    check_format(name, {"localhost", "a-b.example.com", "1host", longest},
                 {"", "-a", "a-", "a..b", ".a", "a_b", label + "a", longest + "a"});
  }
  check_format("idn-hostname", {"abc--d"}, {"ab--c", "a.xn--x"});
  for (const char* name : {"email", "idn-email"}) {
    check_format(name, {"jo.o'neil+tag@mail.example.com", "~@a"},
                 {"jo", "@a", "jo@", ".jo@a", "jo.@a", "j..o@a", "j o@a", "jo@a-", "jo@a@b",
                  "j@" + longest});
  }
  check_format("uuid", {"f81d4fae-7dec-11d0-A765-00a0c91e6bf6"},
               {"f81d4fae7dec11d0a76500a0c91e6bf6", "g81d4fae-7dec-11d0-a765-00a0c91e6bf6"});
}

TEST_CASE("the formats of references follow their RFCs") {
  const std::vector<std::string> absolute{"https://me:pw@example.com:8080/a/b%20c?q=1&r=/?#top",
                                          "ldap://[2001:db8::7]/c=GB?one",
                                          "mailto:jo@example.com",
                                          "urn:a:b",
                                          "file:///etc/hosts",
                                          "a:"};
  const std::vector<std::string> relative{"", "//example.com/a", "/a:b", "../a/b:c", "?q", "#top"};
  const std::vector<std::string> broken{"http://a b", "http://a/%2", "http://a:b/",
                                        "1a:b",       "a:#b#c",      "http://[1::2::3]/",
                                        "a:\\b",      "http://a/{b}"};
  for (const std::string name : {"uri", "iri"}) {
    check_format(name, absolute, broken);
    check_format(name, {}, relative);
    check_format(name + "-reference", absolute, broken);
    check_format(name + "-reference", relative, {});
  }
  check_format("iri", {"http://例え.jp/é?ü#ß"}, {"é:a"});
  check_format("uri", {}, {"http://example.com/é"});
  check_format("uri-template", {"", "http://example.com/{term:1}/{+a.b}{?q,list*}"},
               {"{", "a}", "{}", "{a b}", "{a:0}", "{a,}", "a b"});
  check_format("json-pointer", {"", "/", "/a~0b/~1/0/é"}, {"a", "#/a", "/~", "/~2"});
  check_format("relative-json-pointer", {"0", "12/a", "1#"}, {"", "/a", "01", "-1", "0##"});
}

TEST_CASE("the regex format holds ordinary regexes and no broken one") {
  check_format(
      "regex",
      {"", R"(^[a-zA-Z0-9_.+-]+@\w+\.[a-z]{2,63}$)", R"((?:a|(b(c)*?))+\b[^\s/]{3})", ".*"},
      {"(", "a)", "[a", "[]", "[^]", "[z-a]", "*a", "a**", "^*", "a{3,2}", "\\", "(?a",
       R"([\d-z])"});
}

TEST_CASE("a format is built once, and an unknown one is none") {
  CHECK(match_format("uri")->automaton() == match_format("uri")->automaton());
  CHECK(!match_format("colour"));
}

}  // namespace
}  // namespace troupe::grammar::samples
