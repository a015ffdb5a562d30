#include "text/grammar/gbnf/scanner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "text/utf8.hpp"

namespace troupe::grammar::gbnf {
namespace {

constexpr char32_t first_high_surrogate = 0xD800;
constexpr char32_t first_low_surrogate = 0xDC00;
constexpr char32_t last_low_surrogate = 0xDFFF;

bool is_surrogate(char32_t code) {
  return code >= first_high_surrogate && code <= last_low_surrogate;
}

bool is_alphanumeric(char byte) {
  return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
         (byte >= '0' && byte <= '9');
}

}  // namespace

Scanner::Scanner(std::string_view text) : text_(utf8::without_bom(text)) {
  for (std::size_t place = 0; place < text_.size();) {
    const utf8::Unit unit = utf8::first_unit(text_.substr(place));
    if (unit.kind != utf8::Unit::Kind::character) refuse(place, "this is not valid UTF-8");
    place += unit.size;
  }
  skip_space();
}

void Scanner::skip_space() {
  while (true) {
    place_ = std::min(text_.find_first_not_of(" \t\r\n", place_), text_.size());
    if (!at("#")) return;
    place_ = std::min(text_.find_first_of("\r\n", place_), text_.size());
  }
}

bool Scanner::at_definition() const {
  Scanner ahead = *this;
  return !ahead.name().empty() && ahead.at("::=");
}

bool Scanner::take(std::string_view word) {
  if (!at(word)) return false;
  place_ += word.size();
  skip_space();
  return true;
}

std::string_view Scanner::name() {
  const std::size_t start = place_;
  while (!at_end() && (is_alphanumeric(text_[place_]) || at("-") || at("_"))) ++place_;
  const std::string_view name = text_.substr(start, place_ - start);
  skip_space();
  return name;
}

std::u32string Scanner::literal() {
  const std::size_t start = place_++;
  std::u32string characters;
  while (!take("\"")) {
    if (at_end()) refuse(start, "this string is never closed");
    const std::size_t place = place_;
    characters += character();
    if (is_surrogate(characters.back())) refuse(place, "half a surrogate pair is no character");
  }
  return characters;
}

std::vector<CharRange> Scanner::character_class() {
  const std::size_t start = place_++;
  const bool negated = at("^");
  if (negated) ++place_;
  std::vector<CharRange> ranges;
  while (!take("]")) {
    if (at_end()) refuse(start, "this character class is never closed");
    const std::size_t place = place_;
    CharRange range;
    range.first = range.last = character();
    if (at("-") && !at("-]") && place_ + 1 < text_.size()) {
      ++place_;
      range.last = character();
      if (range.last < range.first) {
        refuse(place, fmt::format("the range `{}` runs backwards; for a dash, write `\\-`",
                                  text_.substr(place, place_ - place)));
      }
    }
    ranges.push_back(range);
  }
  ranges = normalize_ranges(std::move(ranges), negated);
  std::erase_if(ranges, [](const CharRange& range) {
    return is_surrogate(range.first) && is_surrogate(range.last);
  });
  return ranges;
}

char32_t Scanner::character() {
  if (at("\\")) return escape();
  const std::size_t size = utf8::first_unit(text_.substr(place_)).size;
  char32_t code = static_cast<unsigned char>(text_[place_]);
  if (size > 1) code &= 0x7FU >> size;
  for (std::size_t index = 1; index < size; ++index)
    code = code << 6 | (text_[place_ + index] & 0x3F);
  place_ += size;
  return code;
}

char32_t Scanner::escape() {
  const std::size_t start = place_++;
  if (at_end()) refuse(start, "the grammar ends in a backslash");
  const char letter = text_[place_++];
  if (letter == 'x') return hexadecimal(start, 2);
  if (letter == 'U') return hexadecimal(start, 8);
  if (letter == 'u') {
    const char32_t high = hexadecimal(start, 4);
    if (!is_surrogate(high) || high >= first_low_surrogate || !at("\\u")) return high;
    const std::size_t second = place_;
    place_ += 2;
    const char32_t low = hexadecimal(second, 4);
    if (is_surrogate(low) && low >= first_low_surrogate) {
      return 0x10000 + ((high - first_high_surrogate) << 10) + (low - first_low_surrogate);
    }
    place_ = second;
    return high;
  }
  const std::size_t control = std::string_view("tnrabfve0").find(letter);
  if (control != std::string_view::npos) return U"\t\n\r\a\b\f\v\x1B\0"[control];
  if (letter >= ' ' && letter <= '~' && !is_alphanumeric(letter)) return letter;
  const std::size_t size = utf8::first_unit(text_.substr(start + 1)).size;
  refuse(start, fmt::format("`{}` is not an escape in GBNF", text_.substr(start, 1 + size)));
}

char32_t Scanner::hexadecimal(std::size_t escape_start, std::size_t digits) {
  const std::string_view field = text_.substr(place_, digits);
  std::uint32_t code = 0;
  if (std::from_chars(field.begin(), field.end(), code, 16).ptr - field.begin() !=
      static_cast<std::ptrdiff_t>(digits)) {
    refuse(escape_start,
           fmt::format("`{}` needs {} hexadecimal digits", text_.substr(escape_start, 2), digits));
  }
  if (code > last_character) refuse(escape_start, "no character lies past U+10FFFF");
  place_ += digits;
  return code;
}

std::optional<std::uint32_t> Scanner::count() {
  const std::string_view rest = text_.substr(place_);
  std::uint32_t value = 0;
  const auto [end, error] = std::from_chars(rest.begin(), rest.end(), value);
  if (end == rest.begin()) return std::nullopt;
  place_ += end - rest.begin();
  skip_space();
  return error == std::errc{} ? std::min(value, unlimited) : unlimited;
}

Counts Scanner::counts() {
  const std::size_t start = place_;
  take("{");
  const std::optional<std::uint32_t> least = count();
  Counts counts{least.value_or(0), least.value_or(0)};
  if (take(",")) {
    counts.max = count().value_or(unlimited);
  } else if (!least) {
    expected("a count, as in `{2}`, `{2,}` or `{2,5}`");
  }
  if (!take("}")) expected("`}`");
  if (counts.min == unlimited) refuse(start, fmt::format("a count must be below {}", unlimited));
  if (counts.empty()) refuse(start, "the least count is above the greatest");
  return counts;
}

void Scanner::refuse(std::size_t place, std::string_view reason) const {
  const std::string_view before = text_.substr(0, place);
  const std::size_t line_start = before.rfind('\n') + 1;  // 0 when there is none.
  throw Refusal(fmt::format("line {}, column {}: {}",
                            std::count(before.begin(), before.end(), '\n') + 1,
                            utf8::length(before.substr(line_start)) + 1, reason));
}

void Scanner::expected(std::string_view what) const {
  if (at_end()) refuse(place_, fmt::format("expected {}, but the grammar ends", what));
  const std::string_view rest = text_.substr(place_);
  refuse(place_, fmt::format("expected {}, but found `{}`", what,
                             rest.substr(0, utf8::first_unit(rest).size)));
}

}  // namespace troupe::grammar::gbnf
