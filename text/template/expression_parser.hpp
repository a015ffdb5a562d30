#pragma once

#include <string_view>
#include <vector>

#include "text/template/lexer.hpp"
#include "text/template/syntax.hpp"

namespace troupe::jinja {

/// A cursor over the lexemes, and the grammar of expressions. Every method throws TemplateError.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  const Lexeme& peek(std::size_t ahead = 0) const;
  const Lexeme& next();
  /// Whether that name or symbol comes next.
  bool at(std::string_view word, std::size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  Text expect_name();
  void expect_tag_end();

  /// Held while parsing something that may contain itself.
  [[nodiscard]] DepthGuard descend();

  Expression expression();
  /// One expression, or several with commas. In a loop's head, an `if` is not the expression's.
  Expression expressions(bool allows_if = true);
  /// What `set`, `for` and `with` assign to.
  Expression target();
  /// The filters of a block, over `block_variable`. A `filter` tag has no `|` before its first.
  Expression block_filters(bool starts_without_bar);

 private:
  [[noreturn]] void fail_expected(std::string_view expected) const;
  Expression node(Expression::Kind kind) const;
  Expression node(Expression::Kind kind, Expression first) const;
  Expression constant(Value value) const;
  void add_operand(Expression& parent, Expression operand) const;

  Expression logical(bool is_or);
  Expression negation();
  Expression comparison();
  Expression arithmetic(int min_precedence);
  Expression unary();
  Expression filtered(Expression subject);
  Expression filter(Expression subject);
  Expression test(Expression subject);
  Expression postfix(Expression subject);
  Expression subscript(Expression subject);
  void arguments(Expression& call);
  Expression primary();
  Expression number();
  Expression collection(Expression::Kind kind, std::string_view closing);
  Expression single_target();

  std::vector<Lexeme> lexemes_;
  std::size_t place_ = 0;
  int depth_ = 0;
};

}  // namespace troupe::jinja
