#include "text/tokenizer/ascii_rule.hpp"

#include <array>
#include <cstdint>

namespace troupe::tokenizer {
namespace {

// A byte's class, as bits. The end of the text has none.
constexpr unsigned is_letter = 1;
constexpr unsigned is_digit = 2;
constexpr unsigned is_blank = 4;
constexpr unsigned is_line_end = 8;
constexpr unsigned is_symbol = 16;
constexpr unsigned is_beyond_ascii = 32;

constexpr auto byte_classes = [] {
  std::array<std::uint8_t, 256> classes{};
  for (int byte = 0; byte < 256; ++byte) {
    classes[byte] = byte < 0x80 ? is_symbol : is_beyond_ascii;
    if ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') classes[byte] = is_letter;
    if (byte >= '0' && byte <= '9') classes[byte] = is_digit;
    if (byte == ' ' || (byte >= '\t' && byte <= '\r')) classes[byte] = is_blank;
    if (byte == '\n' || byte == '\r') classes[byte] = is_line_end;
  }
  return classes;
}();

bool has_class(std::string_view text, std::size_t at, unsigned classes) {
  return at < text.size() && (byte_classes[static_cast<unsigned char>(text[at])] & classes) != 0;
}

/// Zero when the run may go on beyond ASCII.
std::size_t run_end(std::string_view text, std::size_t at, unsigned classes) {
  while (has_class(text, at, classes)) ++at;
  return has_class(text, at, is_beyond_ascii) ? 0 : at;
}

}  // namespace

std::optional<AsciiRule> AsciiRule::of(std::string_view pattern) {
  if (pattern == gpt2_pattern) return AsciiRule(0);
  if (pattern == qwen2_pattern) return AsciiRule(1);
  if (pattern == llama3_pattern) return AsciiRule(3);
  return std::nullopt;
}

std::size_t AsciiRule::match_size(std::string_view text) const {
  if (text.starts_with('\'')) return 0;
  const bool is_gpt2 = max_digits_ == 0;
  const std::size_t space = text.starts_with(' ') ? 1 : 0;
  const std::size_t lead = !is_gpt2 && has_class(text, 0, is_blank | is_symbol) ? 1 : space;
  if (has_class(text, lead, is_letter)) return run_end(text, lead, is_letter);
  if (is_gpt2 && has_class(text, space, is_digit)) return run_end(text, space, is_digit);
  if (has_class(text, 0, is_digit)) return run_end(text.substr(0, max_digits_), 0, is_digit);
  if (has_class(text, space, is_symbol)) {
    std::size_t end = run_end(text, space, is_symbol);
    while (!is_gpt2 && end > 0 && has_class(text, end, is_line_end)) ++end;
    return end;
  }
  const std::size_t end = run_end(text, 0, is_blank | is_line_end);
  for (std::size_t size = is_gpt2 ? 0 : end; size > 0; --size) {
    if (has_class(text, size - 1, is_line_end)) return size;
  }
  return end > 1 && end < text.size() ? end - 1 : end;  // The last space goes to the next word.
}

}  // namespace troupe::tokenizer
