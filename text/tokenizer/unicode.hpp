#pragma once

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "text/tokenizer/unicode_tables.hpp"

namespace troupe::tokenizer {

struct Character {
  std::int32_t code = 0;
  std::size_t size = 0;  // In bytes.
};

inline bool is_continuation_byte(char byte) {
  return (byte & 0xC0) == 0x80;
}

inline std::string to_utf8(std::int32_t code) {
  std::array<std::uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data())};
}

/// `text` is valid UTF-8 and not empty.
inline Character first_character(std::string_view text) {
  if ((text[0] & 0x80) == 0) return {text[0], 1};
  std::int32_t code = 0;
  const auto size = utf8proc_iterate(reinterpret_cast<const std::uint8_t*>(text.data()),
                                     static_cast<utf8proc_ssize_t>(text.size()), &code);
  return size > 0 ? Character{code, static_cast<std::size_t>(size)} : Character{0xFFFD, 1};
}

/// `text` is valid UTF-8 and not empty.
inline Character last_character(std::string_view text) {
  std::size_t start = text.size() - 1;
  while (start > 0 && is_continuation_byte(text[start])) --start;
  return first_character(text.substr(start));
}

/// The main block of Chinese characters, which is old, and which no normalizer changes.
inline bool is_common_ideograph(std::int32_t code) {
  return code >= 0x4E00 && code <= 0x9FFF;
}

/// The range that holds `code`, or null. `ranges` is sorted.
inline const CodeRange* find_range(std::span<const CodeRange> ranges, std::int32_t code) {
  const auto range = std::ranges::lower_bound(ranges, code, {}, &CodeRange::last);
  return range != ranges.end() && range->first <= code ? &*range : nullptr;
}

/// Unicode's White_Space property.
inline bool is_space(std::int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

/// Unicode's \w: letters, marks, digits, connectors, joiners, and letters in circles and squares.
inline bool is_word_character(std::int32_t code) {
  const auto in = [code](std::int32_t first, std::int32_t last) {
    return code >= first && code <= last;
  };
  const utf8proc_category_t category = utf8proc_category(code);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || in(0x200C, 0x200D) || in(0x24B6, 0x24E9) ||
         in(0x1F130, 0x1F149) || in(0x1F150, 0x1F169) || in(0x1F170, 0x1F189);
}

}  // namespace troupe::tokenizer
