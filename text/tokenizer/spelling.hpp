#pragma once

// How files spell a token's bytes.

#include <optional>
#include <string>
#include <string_view>

namespace troupe::tokenizer {

inline constexpr std::string_view space_mark = "\xE2\x96\x81";  // "▁", SentencePiece's space.

/// The bytes of a token that is spelt with one visible character a byte ("Ġa" is " a").
std::optional<std::string> decode_visible_bytes(std::string_view spelling);

/// The byte that a token like "<0xE9>" stands for.
std::optional<char> decode_byte_token(std::string_view spelling);

std::optional<std::string> decode_base64(std::string_view text);

/// `from` is not empty.
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

}  // namespace troupe::tokenizer
