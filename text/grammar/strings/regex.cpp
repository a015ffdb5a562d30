#include "text/grammar/strings/regex.hpp"

#include "text/grammar/strings/regex_parser.hpp"

namespace troupe::grammar {
namespace {

/// The `X{m,n}` of `^X{m,n}$`, or null. `X*` and `X+` are cheaper without a counter.
Expression* find_counted_character(Expression& expression) {
  using Kind = Expression::Kind;
  std::vector<Expression>& parts = expression.parts;
  const bool found = expression.kind == Kind::sequence && parts.size() == 3 &&
                     parts[0].kind == Kind::text_start && parts[2].kind == Kind::text_end &&
                     parts[1].kind == Kind::repeat && parts[1].parts[0].kind == Kind::characters &&
                     (parts[1].counts.min > 1 || parts[1].counts.max < unlimited);
  return found ? &parts[1] : nullptr;
}

StringSet texts_containing(Expression expression, CompileBudget& budget) {
  if (Expression* repeat = find_counted_character(expression)) {
    const Counts lengths = repeat->counts;
    repeat->counts = {};
    return {build_automaton(*repeat, budget), lengths, budget};
  }
  Expression surrounded{.parts = {any_characters(), {}, any_characters()}};
  surrounded.parts[1] = std::move(expression);
  return StringSet(build_automaton(surrounded, budget));
}

}  // namespace

AutomatonPtr match_whole(std::string_view regex, CompileBudget& budget) {
  return build_automaton(parse_regex(regex, Disputed::left_out, budget), budget);
}

StringSet match_anywhere(std::string_view regex, CompileBudget& budget) {
  return texts_containing(parse_regex(regex, Disputed::left_out, budget), budget);
}

StringSet may_match_anywhere(std::string_view regex, CompileBudget& budget) {
  return texts_containing(parse_regex(regex, Disputed::taken_in, budget), budget);
}

}  // namespace troupe::grammar
