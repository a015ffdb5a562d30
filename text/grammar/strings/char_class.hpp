#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/strings/expression.hpp"

namespace troupe::grammar {

const std::vector<CharRange>& ascii_word_ranges();

/// A class of characters, as ECMA-262 reads it and as Python does, whose `\d`, `\w`, `\s` and `.`
/// differ. Output is often checked in Python, so it should suit both.
class CharClass {
 public:
  CharClass() = default;
  explicit CharClass(std::vector<CharRange> ranges) : ecma_(ranges), python_(std::move(ranges)) {}

  /// `.` without the `s` flag.
  static CharClass dot();
  /// `letter` is `d`, `s` or `w`. Python's digits take a table that is slow to make, so they are
  /// left out unless `both_readings`.
  static CharClass shorthand(char letter, bool both_readings);
  /// What `\p{name}` holds, for a general category, `Any`, `ASCII` or `Assigned`.
  static std::optional<CharClass> property(std::string_view name);
  /// What `[:name:]` holds.
  static std::optional<CharClass> posix(std::string_view name);

  void add(const CharClass& other);
  void add_other_cases();
  void negate();

  /// The work that an operation on it takes.
  std::size_t size() const { return ecma_.size() + python_.size(); }

  std::vector<CharRange> in_both_readings() const;
  std::vector<CharRange> in_either_reading() const;

 private:
  std::vector<CharRange> ecma_;
  std::vector<CharRange> python_;
};

}  // namespace troupe::grammar
