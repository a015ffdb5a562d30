#include <bit>
#include <cmath>
#include <limits>
#include <set>

#include "tests/grammar/numbers/walk.hpp"
#include "text/json/writer.hpp"

namespace troupe::grammar::number_testing {
namespace {

using Spellings = std::vector<std::string>;

void check_spellings(const NumberSet& set, const Spellings& good, const Spellings& bad) {
  for (const std::string& text : good) {
    CAPTURE(text);
    CHECK(writes(set, text));
  }
  for (const std::string& text : bad) {
    CAPTURE(text);
    CHECK_FALSE(writes(set, text));
  }
}

NumberSet from_to(const json::Value& low, const json::Value& high, bool exclusive = false) {
  return all_of(NumberSet::at_least(low, exclusive), NumberSet::at_most(high, exclusive));
}

std::uint32_t count_of(const NumberSet& set, std::uint32_t limit = 1000) {
  CompileBudget budget;
  return set.count_up_to(limit, budget);
}

TEST_CASE("Any number takes each JSON spelling that stays finite") {
  check_spellings(NumberSet(),
                  {"0", "-0.0", "5e-05", "1.5e+300", "120E3", "0.001e310", "0e999", "1e-999",
                   "1.7976931348623157e308", "17.9e307", std::string(38, '9')},
                  {"", "-", "01", "1.", ".5", "+1", "1e", "1e+", "1.e1", "1e309", "18e307",
                   "-1.7976931348623159e308", "1e0001", std::string(39, '9')});
  std::mt19937 random(1);
  for (int walk = 0; walk < 5000; ++walk) {
    const std::string text = random_member(NumberSet(), random);
    if (!std::isfinite(std::strtod(text.c_str(), nullptr))) FAIL(text << " overflows");
  }
}

TEST_CASE("Integers take zeros for a fraction, and no exponent") {
  check_spellings(NumberSet::integers(false), {"5", "5.0", "-0.0", "12.000", std::string(30, '7')},
                  {"3.5", "3.5e1", "1e2", "1.01"});
  check_spellings(NumberSet::integers(true), {"5", "-12"}, {"5.0", "1e2"});
  CHECK(NumberSet::integers(false).after("3.").bytes == "0");
}

TEST_CASE("Integers too large for digits take an exponent") {
  check_spellings(all_of(NumberSet::integers(false), NumberSet::at_least(1e50, false)),
                  {"1e+50", "2.5e300"}, {"9e49"});
  check_spellings(all_of(NumberSet::integers(false), NumberSet::one_of(json::Array{3, 1e300})),
                  {"3", "1e+300"}, {"3e0"});
}

TEST_CASE("A model cannot run past a maximum in the hope of an exponent") {
  const NumberSet percent = from_to(0, 100);
  check_spellings(percent, {"100", "1e2", "5e-05", "9.99E+01"}, {"101", "250e-1", "0.5e1", "2e2"});
  CHECK(percent.after("25").bytes == ".");
}

TEST_CASE("Multiples are exact in decimal") {
  check_spellings(NumberSet::multiples_of(0.01), {"0.07", "19.990", "7e-02", "1.5e+300"},
                  {"0.075", "7e-03"});
  check_spellings(NumberSet::multiples_of(7), {"864197523086419752308641975230", "14.0"},
                  {"864197523086419752308641975231", "70000000000000007.0"});
  check_spellings(all_of(NumberSet::multiples_of(0.4), NumberSet::multiples_of(0.25)), {"2", "-6"},
                  {"1", "0.4", "2.5"});
}

TEST_CASE("A number still keeps to its set as a double") {
  check_spellings(from_to(0, 1, true), {"5e-324", "0.9999999999999999"},
                  {"0", "-0.0", "1e-324", "1", "0.99999999999999999"});
  check_spellings(NumberSet::non_multiples_of(1), {"1.00000000000001"},
                  {"1.00000000000000001", "9007199254740993.5", "1e-400"});
  check_spellings(NumberSet::none_of(json::Array{0.1}), {"0.10000000000000002"},
                  {"0.1", "1e-1", "0.10000000000000001"});
  check_spellings(NumberSet::at_most(std::numeric_limits<std::int64_t>::max(), false),
                  {"9223372036854775807", "9.2e+18"},
                  {"9223372036854775808", "9223372036854775807.0"});
  check_spellings(NumberSet::one_of(json::Array{1e22, 1e23}), {"1" + std::string(22, '0'), "1e+23"},
                  {"1" + std::string(23, '0')});
  // As 18446744073709551615 is read.
  check_spellings(NumberSet::at_most(0x1p64, false), {"18446744073709550000"},
                  {"18446744073709551616"});
}

TEST_CASE("Every double is within its own bounds and list, and no other is") {
  std::mt19937_64 random(2);
  for (int round = 0; round < 1000; ++round) {
    const double value = round % 2 == 0 ? std::bit_cast<double>(random())
                                        : std::ldexp(random() >> 11, -(round % 70));
    if (!std::isfinite(value)) continue;
    const std::string text = json::dump(value);
    const std::string next = json::dump(std::nextafter(value, 0.0));
    check_spellings(NumberSet(), {text}, {});
    check_spellings(from_to(value, value), {text}, {next});
    check_spellings(NumberSet::one_of(json::Array{value}), {text}, {next});
    check_spellings(NumberSet::none_of(json::Array{value}), {next}, {text});
  }
}

TEST_CASE("A listed number keeps all its digits beside other conditions") {
  const NumberSet list = NumberSet::one_of(json::Array{0.30000000000000004, 2, 1e-5});
  check_spellings(all_of(NumberSet::non_multiples_of(1), list),
                  {"0.30000000000000004", "1e-05", "0.00001"}, {"2", "0.3"});
}

TEST_CASE("A set without members is empty") {
  for (const NumberSet& set :
       {from_to(2, 1), from_to(1, std::nextafter(1.0, 2.0), true), NumberSet::one_of({}),
        all_of(from_to(0.1, 0.9), NumberSet::integers(false)),
        all_of(NumberSet::multiples_of(4), NumberSet::non_multiples_of(2)),
        NumberSet::at_least(std::numeric_limits<double>::max(), true)}) {
    CHECK(set.empty());
    CHECK(set.after("").bytes.empty());
    CHECK(count_of(set) == 0);
  }
}

TEST_CASE("Numbers are counted as doubles") {
  CHECK(count_of(from_to(0, 1), 50) == 50);
  CHECK(count_of(from_to(1, 1 + 4 * std::numeric_limits<double>::epsilon())) == 5);
  CHECK(count_of(from_to(-1e-323, 1e-323)) == 5);
  CHECK(count_of(NumberSet::one_of(json::Array{1, 1.0, -0.0, 0, 2})) == 3);
  constexpr std::int64_t sparse = std::int64_t{1} << 53;  // Doubles are 2 apart from here.
  CHECK(count_of(all_of(from_to(sparse, sparse + 8), NumberSet::integers(true))) == 5);
}

TEST_CASE("A list of ten thousand numbers holds just those") {
  json::Array values;
  for (int index = 0; index < 10'000; ++index) values.emplace_back(37 * index);
  const NumberSet list = NumberSet::one_of(values);
  check_spellings(list, {"0", "37", "369963.0"}, {"38", "370000", "3.7e1"});
  check_spellings(NumberSet::none_of(values), {"38", "370000", "37.5"}, {"0", "3.7e1", "369963"});
  CHECK(count_of(all_of(list, NumberSet::multiples_of(100))) == 100);
}

TEST_CASE("Prefixes share representatives once the bounds no longer matter") {
  const NumberSet integers = NumberSet::integers(false);
  const NumberSet port = all_of(integers, from_to(1, 65535));
  const NumberSet cents = NumberSet::multiples_of(0.01);
  CHECK(integers.representative("-4096") == integers.representative("7311"));
  CHECK(port.representative("2048") == port.representative("6552"));
  CHECK(port.representative("6552") != port.representative("6553"));
  CHECK(cents.representative("19.99") == cents.representative("42.50"));
  CHECK(from_to(0, 1).representative("0.25") == from_to(0, 1).representative("0.97"));
  CHECK(NumberSet().representative("3.14") == NumberSet().representative("-2.71"));
}

TEST_CASE("Different number sets have different identities") {
  const json::Array one{1};
  const std::vector sets{NumberSet(),
                         NumberSet::integers(true),
                         NumberSet::integers(false),
                         NumberSet::at_least(1, false),
                         NumberSet::at_least(1, true),
                         NumberSet::at_most(1, false),
                         NumberSet::multiples_of(10),
                         NumberSet::non_multiples_of(1),
                         NumberSet::non_multiples_of(10),
                         NumberSet::one_of(one),
                         NumberSet::one_of(json::Array{-1}),
                         NumberSet::none_of(one),
                         from_to(1, 1)};
  std::set<std::string> identities;
  for (const NumberSet& set : sets) identities.insert(set.identity());
  CHECK(identities.size() == sets.size());
  CHECK(from_to(0, 5).identity() == from_to(0.0, 5.0).identity());
}

TEST_CASE("Steps that cannot be combined are refused") {
  CHECK_THROWS_WITH(NumberSet::multiples_of(0), Catch::Contains("above 0"));
  CHECK_THROWS_WITH(
      all_of(NumberSet::multiples_of(0.1234567890123), NumberSet::multiples_of(0.9876543210987)),
      Catch::Contains("too many digits"));
  const auto avoid_many = [] {
    NumberSet set;
    for (int power = 0; power < 17; ++power) {
      set = all_of(set, NumberSet::non_multiples_of(1 << power));
    }
  };
  CHECK_THROWS_WITH(avoid_many(), Catch::Contains("more than 16"));
}

}  // namespace
}  // namespace troupe::grammar::number_testing
