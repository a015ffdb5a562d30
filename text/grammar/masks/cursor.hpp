#pragma once

#include <span>
#include <string_view>

#include "text/grammar/masks/parser.hpp"
#include "text/grammar/masks/repeats.hpp"

namespace troupe::grammar {

/// A place in an output: the parser's state, and what it cannot remember.
struct Cursor {
  ParseState state = Parser::dead;
  Repeats repeats;

  /// Returns false when a byte is refused; the cursor is then of no use.
  bool read(Parser& parser, std::uint8_t byte);
  bool read(Parser& parser, std::string_view bytes);

  /// Whether the output can be finished without a forbidden repeat.
  bool has_future(Parser& parser) const;
};

/// Takes from a mask of the parser's the tokens that make a forbidden repeat unavoidable.
void forbid_repeats(std::span<std::uint64_t> mask, const Cursor& cursor, Parser& parser,
                    const Vocabulary& vocabulary);

}  // namespace troupe::grammar
