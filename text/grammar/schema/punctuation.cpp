#include "text/grammar/schema/punctuation.hpp"

#include <array>

#include "text/grammar/strings/regex.hpp"

namespace troupe::grammar {

Punctuation Punctuation::add_to(Grammar& grammar, bool flexible_whitespace) {
  const auto literal = [&](const char* text) { return grammar.add(std::string(text)); };
  if (!flexible_whitespace) {
    return {{literal("["), literal("]"), literal("]")},
            {literal("{"), literal("}"), literal("}")},
            literal(", "),
            literal(": ")};
  }
  static const std::array<AutomatonPtr, 6> marks = [] {
    const std::string gap = R"(( {0,2}|\r?\n[ \t]{0,20}))";
    CompileBudget budget;
    return std::array{match_whole("\\[" + gap, budget),     match_whole(gap + "\\]", budget),
                      match_whole("\\{" + gap, budget),     match_whole(gap + "\\}", budget),
                      match_whole(gap + "," + gap, budget), match_whole(gap + ":" + gap, budget)};
  }();
  const auto spaced = [&](std::size_t mark) {
    return grammar.add(TextTerminal{StringSet(marks[mark])});
  };
  return {{spaced(0), spaced(1), literal("]")},
          {spaced(2), spaced(3), literal("}")},
          spaced(4),
          spaced(5)};
}

}  // namespace troupe::grammar
