#pragma once

#include <array>
#include <optional>

#include "text/output/reply_parser.hpp"

namespace troupe::output {

/// Such as `|content:Hi|call:f|arguments:{}|end:`, with neighbouring pieces of a kind joined.
inline std::string transcript(ReplyParser parser, const std::vector<std::string_view>& texts,
                              bool cut = false) {
  constexpr std::array labels{"|reasoning:", "|content:", "|call:", "|arguments:", "|end:"};
  std::string out;
  std::optional<Piece::Kind> last;
  const auto write = [&](const Pieces& pieces) {
    for (const Piece& piece : pieces) {
      if (piece.kind != last) out += labels.at(static_cast<std::size_t>(piece.kind));
      last = piece.kind;
      out += piece.text;
    }
  };
  for (const std::string_view text : texts) write(parser.push(text));
  write(parser.finish(cut));
  return out;
}

}  // namespace troupe::output
