#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Single characters, classed and cased as Python does it. All text here is valid UTF-8.
namespace troupe::jinja {

struct Character {
  char32_t code;
  std::size_t size;
};

inline bool starts_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0) != 0x80;
}

Character character_at(std::string_view text, std::size_t offset);
Character character_before(std::string_view text, std::size_t offset);
void append_character(std::string& out, char32_t code);

/// `\xe9`, `\u200b` or `\U000e0001`.
std::string hex_escape(char32_t code);

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_printable(char32_t code);
bool is_letter(char32_t code);
bool is_decimal(char32_t code);
bool is_alphanumeric(char32_t code);
bool is_upper(char32_t code);
bool is_lower(char32_t code);

/// The first offset from `offset` on that holds no white space.
std::size_t skip_spaces(std::string_view text, std::size_t offset);
std::string_view without_trailing_spaces(std::string_view text);

enum class Case { lower, upper, title };

/// Takes the whole text because a sigma's lower case depends on its neighbours.
void append_in_case(std::string& out, std::string_view text, std::size_t offset, Case wanted);

}  // namespace troupe::jinja
