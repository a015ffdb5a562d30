#pragma once

#include "text/grammar/grammar.hpp"

namespace troupe::grammar {

/// JSON's punctuation, each mark with the white space that may stand beside it.
struct Punctuation {
  struct Brackets {
    Symbol open;
    Symbol close;
    Symbol close_empty;
  };

  static Punctuation add_to(Grammar& grammar, bool flexible_whitespace);

  Brackets array;
  Brackets object;
  Symbol comma;
  Symbol colon;
};

}  // namespace troupe::grammar
