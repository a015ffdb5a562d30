#include <algorithm>

#include "tests/grammar/numbers/walk.hpp"

namespace troupe::grammar::number_testing {
namespace {

/// A set within 30 of zero, described in hundredths, so that integer arithmetic decides it.
struct SmallSet {
  int low = 0;
  int high = 0;
  bool exclusive = false;
  int step = 0;  // None if 0, like the next.
  int avoided_step = 0;
  std::vector<int> excluded;

  static SmallSet draw(std::mt19937& random) {
    static constexpr std::array steps{1, 2, 5, 7, 10, 25, 30, 40, 100, 100, 125, 300, 1000};
    const auto point = [&] {
      const int unit = std::array{1, 10, 100, 1000}[random() % 4];
      return (static_cast<int>(random() % 6001) - 3000) / unit * unit;
    };
    SmallSet set{.low = point(), .high = point(), .exclusive = random() % 2 == 0};
    if (set.high < set.low) std::swap(set.low, set.high);
    if (random() % 4 == 0) set.high = set.low + static_cast<int>(random() % 30);
    if (random() % 4 != 0) set.step = steps[random() % steps.size()];
    if (random() % 3 == 0) set.avoided_step = steps[random() % steps.size()];
    for (unsigned left = random() % 4; left > 0; --left) set.excluded.push_back(point());
    return set;
  }

  NumberSet numbers() const {
    json::Array holes;
    for (const int hole : excluded) holes.emplace_back(hole / 100.0);
    return all_of(
        NumberSet::at_least(low / 100.0, exclusive), NumberSet::at_most(high / 100.0, exclusive),
        NumberSet::none_of(holes), step > 0 ? NumberSet::multiples_of(step / 100.0) : NumberSet(),
        avoided_step > 0 ? NumberSet::non_multiples_of(avoided_step / 100.0) : NumberSet());
  }

  /// Of `floor` hundredths, or with `inexact` of something between that and the next.
  bool holds(long floor, bool inexact) const {
    if (inexact) return step == 0 && floor >= low && floor < high;
    return floor >= low + exclusive && floor <= high - exclusive &&
           (step == 0 || floor % step == 0) && (avoided_step == 0 || floor % avoided_step != 0) &&
           std::find(excluded.begin(), excluded.end(), floor) == excluded.end();
  }

  /// Moves the point through the text, so nothing is rounded.
  bool holds(const std::string& text) const {
    const bool negative = text[0] == '-';
    const std::size_t mark = std::min(text.find_first_of("eE"), text.size());
    std::string digits = text.substr(negative, mark - negative);
    long point = static_cast<long>(std::min(digits.find('.'), digits.size())) + 2;
    std::erase(digits, '.');
    if (mark < text.size()) point += std::stoi(text.substr(mark + 1));
    point = std::max(point, 0L);
    digits.resize(std::max<std::size_t>(digits.size(), point), '0');
    if (digits.find_first_not_of('0') < static_cast<std::size_t>(std::max(point - 9, 0L)))
      return false;
    const long whole = std::stol("0" + digits.substr(0, point));
    const bool inexact = digits.find_first_not_of('0', point) != std::string::npos;
    return holds(negative ? -whole - inexact : whole, inexact);
  }
};

/// With trailing zeros and without, and where it is not zero with an exponent.
std::vector<std::string> spellings_of(int hundredths, bool with_exponent) {
  const std::string sign = hundredths < 0 ? "-" : "";
  const std::string digits = std::to_string(std::abs(hundredths));
  const std::string whole = sign + std::to_string(std::abs(hundredths) / 100);
  const std::string fraction = std::to_string(100 + std::abs(hundredths) % 100).substr(1);
  std::vector<std::string> texts{whole + "." + fraction};
  if (fraction[1] == '0') texts.push_back(whole + "." + fraction[0]);
  if (fraction == "00") texts.push_back(whole);
  if (with_exponent && hundredths != 0) {
    texts.push_back(sign + digits[0] + "." + digits.substr(1) + "0e" +
                    std::to_string(static_cast<int>(digits.size()) - 3));
  }
  return texts;
}

TEST_CASE("Random number sets hold what integer arithmetic says") {
  std::mt19937 random(3);
  for (int round = 0; round < 150; ++round) {
    const SmallSet small = SmallSet::draw(random);
    CAPTURE(small.low, small.high, small.exclusive, small.step, small.avoided_step, small.excluded);
    const NumberSet set = small.numbers();
    const bool integral = small.step > 0 && small.step % 100 == 0;
    std::uint32_t members = 0;
    for (int value = small.low - 200; value <= small.high + 200; ++value) {
      const bool wanted = small.holds(value, false);
      members += wanted;
      const bool near_end = std::abs(value - small.low) < 12 || std::abs(value - small.high) < 12;
      if (!near_end && value % 50 != 0 && random() % 40 != 0) continue;
      for (const std::string& text : spellings_of(value, !integral)) {
        if (writes(set, text) != wanted) FAIL(text << (wanted ? " is missing" : " is let in"));
      }
    }
    CHECK(set.empty() == (set.after("").bytes.empty()));
    if (small.step == 0) continue;
    CompileBudget budget;
    CHECK(set.empty() == (members == 0));
    CHECK(set.count_up_to(500, budget) == std::min(members, 500U));
  }
}

TEST_CASE("Random walks through number sets end in members") {
  std::mt19937 random(4);
  int walks = 0;
  for (int round = 0; round < 400; ++round) {
    const SmallSet small = SmallSet::draw(random);
    CAPTURE(small.low, small.high, small.exclusive, small.step, small.avoided_step, small.excluded);
    const NumberSet set = small.numbers();
    for (int walk = 0; walk < 25 && !set.empty(); ++walk, ++walks) {
      const std::string text = random_member(set, random);
      if (!small.holds(text)) FAIL(text << " is no member");
    }
  }
  CHECK(walks > 5000);
}

}  // namespace
}  // namespace troupe::grammar::number_testing
