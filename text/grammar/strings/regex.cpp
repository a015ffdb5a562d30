#include "text/grammar/strings/regex.hpp"

#include <utility>

#include "text/grammar/strings/regex_parser.hpp"

namespace troupe::grammar {
namespace {

/// If `parts` is `X{m,n}$` for one character X, makes it `X*$` and returns the counts.
Counts take_counts(std::span<Expression> parts) {
  using Kind = Expression::Kind;
  const bool found = parts.size() == 2 && parts[0].kind == Kind::repeat &&
                     parts[0].parts[0].kind == Kind::characters && parts[1].kind == Kind::text_end;
  // `X+` is cheaper without a counter.
  if (!found || parts[0].counts == Counts{1}) return {};
  return std::exchange(parts[0].counts, {});
}

/// Takes out the repeats that span the whole text, as both do in `^(?=.{1,9}$)[a-z]{2,}$`.
Counts take_lengths(Expression& expression) {
  using Kind = Expression::Kind;
  std::span<Expression> parts = expression.parts;
  if (expression.kind != Kind::sequence || parts.empty() || parts[0].kind != Kind::text_start)
    return {};
  Counts lengths;
  for (parts = parts.subspan(1); !parts.empty() && parts[0].kind == Kind::lookahead;
       parts = parts.subspan(1)) {
    Expression& body = parts[0].parts[0];
    if (parts[0].negated || body.kind != Kind::sequence) continue;
    lengths = intersect(lengths, take_counts(body.parts));
  }
  return intersect(lengths, take_counts(parts));
}

StringSet texts_containing(Expression expression, CompileBudget& budget) {
  const Counts lengths = take_lengths(expression);
  Expression surrounded{.parts = {any_characters(), {}, any_characters()}};
  surrounded.parts[1] = std::move(expression);
  return {build_automaton(surrounded, budget), lengths, budget};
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
