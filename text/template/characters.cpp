#include "text/template/characters.hpp"

#include <fmt/core.h>
#include <utf8proc.h>

#include <array>
#include <cstdint>

namespace troupe::jinja {
namespace {

std::int32_t signed_code(char32_t code) {
  return static_cast<std::int32_t>(code);
}

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(signed_code(code));
  return category >= first && category <= last;
}

bool ends_word(std::string_view text, std::size_t offset, std::size_t size) {
  const auto is_cased = [](Character other) {
    return is_upper(other.code) || is_lower(other.code);
  };
  return offset > 0 && is_cased(character_before(text, offset)) &&
         (offset + size == text.size() || !is_cased(character_at(text, offset + size)));
}

/// Letters such as ß and ﬁ have several capitals. utf8proc lists those only as case foldings.
void append_capital(std::string& out, char32_t code, Case wanted) {
  std::array<std::int32_t, 4> parts{};
  utf8proc_ssize_t count = 0;
  if (code >= 0x80 && is_lower(code)) {
    count = utf8proc_decompose_char(signed_code(code), parts.data(), parts.size(),
                                    UTF8PROC_CASEFOLD, nullptr);
  }
  if (count <= 1) {
    parts[0] = signed_code(code);
    count = 1;
  }
  for (utf8proc_ssize_t i = 0; i < count; ++i) {
    const std::int32_t titled = i == 0 ? utf8proc_totitle(parts[i]) : parts[i];
    append_character(out, wanted == Case::upper ? utf8proc_toupper(parts[i]) : titled);
  }
}

}  // namespace

Character character_at(std::string_view text, std::size_t offset) {
  const auto lead = static_cast<unsigned char>(text[offset]);
  if (lead < 0x80) return {lead, 1};
  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  char32_t code = lead & (0x7F >> size);
  for (std::size_t i = 1; i < size; ++i) code = code << 6 | (text[offset + i] & 0x3F);
  return {code, size};
}

Character character_before(std::string_view text, std::size_t offset) {
  do {
    --offset;
  } while (!starts_character(text[offset]));
  return character_at(text, offset);
}

void append_character(std::string& out, char32_t code) {
  if (code < 0x80) {
    out += static_cast<char>(code);
    return;
  }
  std::array<std::uint8_t, 4> bytes{};
  out.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(signed_code(code), bytes.data()));
}

std::string hex_escape(char32_t code) {
  if (code < 0x100) return fmt::format("\\x{:02x}", signed_code(code));
  if (code < 0x10000) return fmt::format("\\u{:04x}", signed_code(code));
  return fmt::format("\\U{:08x}", signed_code(code));
}

bool is_space(char32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  return code == 0x85 || in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

bool is_printable(char32_t code) {
  return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool is_letter(char32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_decimal(char32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_ND);
}

bool is_alphanumeric(char32_t code) {
  return is_letter(code) || in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_upper(char32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LU);
}

bool is_lower(char32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LL);
}

std::size_t skip_spaces(std::string_view text, std::size_t offset) {
  while (offset < text.size()) {
    const Character next = character_at(text, offset);
    if (!is_space(next.code)) break;
    offset += next.size;
  }
  return offset;
}

std::string_view without_trailing_spaces(std::string_view text) {
  while (!text.empty()) {
    const Character last = character_before(text, text.size());
    if (!is_space(last.code)) break;
    text.remove_suffix(last.size);
  }
  return text;
}

void append_in_case(std::string& out, std::string_view text, std::size_t offset, Case wanted) {
  const auto [code, size] = character_at(text, offset);
  if (wanted != Case::lower) {
    append_capital(out, code, wanted);
  } else if (code == U'İ') {
    out += "i\u0307";
  } else if (code == U'Σ' && ends_word(text, offset, size)) {
    out += "ς";
  } else {
    append_character(out, utf8proc_tolower(signed_code(code)));
  }
}

}  // namespace troupe::jinja
