#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace troupe::jinja {

struct Lexeme {
  enum class Kind {
    data,
    print_begin,
    block_begin,
    tag_end,
    name,
    string,
    integer,
    real,
    symbol,
    end
  };

  Kind kind;
  std::string text;  // A string's is unescaped; a number's has no underscores.
  int line;
};

/// Applies `trim_blocks`, `lstrip_blocks` and the `-` and `+` of tags, and drops comments.
/// The last lexeme is of kind `end`. Throws TemplateError.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace troupe::jinja
