#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/strings/expression.hpp"

namespace troupe::grammar::gbnf {

/// Reads the words of a grammar, and the space and comments after each. Throws Refusal.
class Scanner {
 public:
  explicit Scanner(std::string_view text);

  std::size_t place() const { return place_; }
  bool at_end() const { return place_ == text_.size(); }
  bool at(std::string_view word) const { return text_.substr(place_).starts_with(word); }
  /// At a name and `::=`.
  bool at_definition() const;

  bool take(std::string_view word);
  /// Empty if none is here.
  std::string_view name();

  // Each starts at its opening mark.
  std::u32string literal();
  std::vector<CharRange> character_class();
  Counts counts();

  [[noreturn]] void refuse(std::size_t place, std::string_view reason) const;
  /// Says what stands here instead.
  [[noreturn]] void expected(std::string_view what) const;

 private:
  void skip_space();
  char32_t character();
  char32_t escape();
  char32_t hexadecimal(std::size_t escape_start, std::size_t digits);
  std::optional<std::uint32_t> count();

  std::string_view text_;
  std::size_t place_ = 0;
};

}  // namespace troupe::grammar::gbnf
