#include "text/tokenizer/spelling.hpp"

#include <array>
#include <charconv>

#include "text/tokenizer/unicode.hpp"

namespace troupe::tokenizer {
namespace {

/// Visible Latin-1 characters stand for themselves; the other 68 bytes follow from U+0100 on.
constexpr auto byte_of_character = [] {
  std::array<int, 256 + 68> bytes{};
  int next_stand_in = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes[byte] = visible ? byte : -1;
    if (!visible) bytes[next_stand_in++] = byte;
  }
  return bytes;
}();

}  // namespace

std::optional<std::string> decode_visible_bytes(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const Character character = first_character(spelling);
    const auto code = static_cast<std::size_t>(character.code);
    if (code >= byte_of_character.size() || byte_of_character[code] < 0) return std::nullopt;
    bytes += static_cast<char>(byte_of_character[code]);
    spelling.remove_prefix(character.size);
  }
  return bytes;
}

std::optional<char> decode_byte_token(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || spelling[5] != '>') {
    return std::nullopt;
  }
  unsigned char byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5]) {
    return std::nullopt;
  }
  return static_cast<char>(byte);
}

std::optional<std::string> decode_base64(std::string_view text) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  if (text.size() % 4 != 0) return std::nullopt;
  std::string bytes;
  std::size_t pending = 0;
  int pending_bits = 0;
  for (const char digit : text.substr(0, text.find_last_not_of('=') + 1)) {
    const std::size_t value = digits.find(digit);
    if (value == std::string_view::npos) return std::nullopt;
    pending = pending << 6 | value;
    pending_bits += 6;
    if (pending_bits < 8) continue;
    pending_bits -= 8;
    bytes += static_cast<char>(pending >> pending_bits);
  }
  return bytes;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  result.reserve(text.size());
  for (std::size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  result.append(text);
  return result;
}

}  // namespace troupe::tokenizer
