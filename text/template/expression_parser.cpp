#include "text/template/expression_parser.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "text/template/builtins.hpp"

namespace troupe::jinja {
namespace {

struct Spelling {
  std::string_view symbol;
  Operator operation;
  int precedence = 0;
};

constexpr Spelling comparisons[] = {
    {"==", Operator::equal},      {"!=", Operator::not_equal}, {"<", Operator::less},
    {"<=", Operator::less_equal}, {">", Operator::greater},    {">=", Operator::greater_equal},
    {"in", Operator::in},
};

// Unlike Python's, Jinja's ** groups to the left and binds less tightly than a sign.
constexpr Spelling arithmetic_operators[] = {
    {"+", Operator::add, 1},      {"-", Operator::subtract, 1}, {"~", Operator::concatenate, 2},
    {"*", Operator::multiply, 3}, {"/", Operator::divide, 3},   {"//", Operator::floor_divide, 3},
    {"%", Operator::modulo, 3},   {"**", Operator::power, 4},
};

const Spelling* next_operator(const ExpressionParser& parser, std::span<const Spelling> table) {
  for (const Spelling& entry : table) {
    if (parser.at(entry.symbol)) return &entry;
  }
  return nullptr;
}

std::optional<Value> named_constant(std::string_view name) {
  if (name == "true" || name == "True") return Value::boolean(true);
  if (name == "false" || name == "False") return Value::boolean(false);
  if (name == "none" || name == "None") return Value();
  return std::nullopt;
}

}  // namespace

const Lexeme& ExpressionParser::peek(std::size_t ahead) const {
  return lexemes_[std::min(place_ + ahead, lexemes_.size() - 1)];
}

const Lexeme& ExpressionParser::next() {
  const Lexeme& lexeme = peek();
  ++place_;
  return lexeme;
}

bool ExpressionParser::at(std::string_view word, std::size_t ahead) const {
  const Lexeme& lexeme = peek(ahead);
  return (lexeme.kind == Lexeme::Kind::name || lexeme.kind == Lexeme::Kind::symbol) &&
         lexeme.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!at(word)) return false;
  next();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) fail_expected(fmt::format("'{}'", word));
}

Text ExpressionParser::expect_name() {
  if (peek().kind != Lexeme::Kind::name) fail_expected("a name");
  return Text(next().text);
}

void ExpressionParser::expect_tag_end() {
  if (peek().kind != Lexeme::Kind::tag_end) fail_expected("the end of the tag");
  next();
}

void ExpressionParser::fail_expected(std::string_view expected) const {
  fail_at(peek().line, fmt::format("expected {}, not '{}'", expected, peek().text));
}

DepthGuard ExpressionParser::descend() {
  if (depth_ == max_parse_depth) {
    fail_at(peek().line,
            fmt::format("the template nests deeper than the limit of {} levels", max_parse_depth));
  }
  return DepthGuard(depth_);
}

Expression ExpressionParser::node(Expression::Kind kind) const {
  return {.kind = kind, .line = peek().line};
}

Expression ExpressionParser::node(Expression::Kind kind, Expression first) const {
  Expression parent = node(kind);
  add_operand(parent, std::move(first));
  return parent;
}

Expression ExpressionParser::constant(Value value) const {
  return {.line = peek().line, .constant = std::move(value)};
}

void ExpressionParser::add_operand(Expression& parent, Expression operand) const {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > max_expression_height) {
    fail_at(peek().line, fmt::format("an expression chains more than the limit of {} operations",
                                     max_expression_height));
  }
  parent.operands.push_back(std::move(operand));
}

Expression ExpressionParser::expression() {
  const DepthGuard level = descend();
  Expression value = logical(true);
  while (accept("if")) {
    Expression choice = node(Expression::Kind::conditional, logical(true));
    add_operand(choice, std::move(value));
    add_operand(choice, accept("else") ? expression() : constant(Value::undefined()));
    value = std::move(choice);
  }
  return value;
}

Expression ExpressionParser::expressions(bool allows_if) {
  const auto item = [&] { return allows_if ? expression() : logical(true); };
  Expression first = item();
  if (!at(",")) return first;
  Expression tuple = node(Expression::Kind::tuple, std::move(first));
  while (accept(",") && peek().kind != Lexeme::Kind::tag_end && !at(")"))
    add_operand(tuple, item());
  return tuple;
}

Expression ExpressionParser::logical(bool is_or) {
  const auto side = [&] { return is_or ? logical(false) : negation(); };
  Expression left = side();
  while (accept(is_or ? "or" : "and")) {
    left =
        node(is_or ? Expression::Kind::logical_or : Expression::Kind::logical_and, std::move(left));
    add_operand(left, side());
  }
  return left;
}

Expression ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const DepthGuard level = descend();
  return node(Expression::Kind::logical_not, negation());
}

Expression ExpressionParser::comparison() {
  Expression chain = arithmetic(1);
  for (bool is_first = true;; is_first = false) {
    const bool is_not_in = at("in", 1) && accept("not");
    const Spelling* spelling = next_operator(*this, comparisons);
    if (spelling == nullptr) return chain;
    if (is_first) chain = node(Expression::Kind::binary, std::move(chain));
    next();
    chain.operators.push_back(is_not_in ? Operator::not_in : spelling->operation);
    add_operand(chain, arithmetic(1));
  }
}

Expression ExpressionParser::arithmetic(int min_precedence) {
  Expression left = filtered(unary());
  while (true) {
    const Spelling* spelling = next_operator(*this, arithmetic_operators);
    if (spelling == nullptr || spelling->precedence < min_precedence) return left;
    left = node(Expression::Kind::binary, std::move(left));
    next();
    left.operators.push_back(spelling->operation);
    add_operand(left, arithmetic(spelling->precedence + 1));
  }
}

Expression ExpressionParser::unary() {
  if (!at("-") && !at("+")) return postfix(primary());
  const DepthGuard level = descend();
  const Expression::Kind kind =
      next().text == "-" ? Expression::Kind::negative : Expression::Kind::positive;
  return node(kind, unary());
}

Expression ExpressionParser::filtered(Expression subject) {
  while (true) {
    if (accept("|")) {
      subject = filter(std::move(subject));
    } else if (accept("is")) {
      subject = test(std::move(subject));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::filter(Expression subject) {
  Expression call = node(Expression::Kind::filter, std::move(subject));
  call.name = expect_name();
  call.builtin = find_filter(call.name.view());
  if (accept("(")) arguments(call);
  return call;
}

Expression ExpressionParser::test(Expression subject) {
  const bool is_negated = accept("not");
  Expression call = node(Expression::Kind::test, std::move(subject));
  call.name = expect_name();
  call.builtin = find_test(call.name.view());
  const bool is_word = peek().kind != Lexeme::Kind::symbol && peek().kind != Lexeme::Kind::tag_end;
  if (accept("(")) {
    arguments(call);
  } else if ((is_word && !at("else") && !at("or") && !at("and")) || at("[") || at("{")) {
    add_operand(call, postfix(primary()));
  }
  if (is_negated) return node(Expression::Kind::logical_not, std::move(call));
  return call;
}

Expression ExpressionParser::block_filters(bool starts_without_bar) {
  Expression subject = node(Expression::Kind::variable);
  subject.name = Text(block_variable);
  if (starts_without_bar) subject = filter(std::move(subject));
  while (accept("|")) subject = filter(std::move(subject));
  return subject;
}

Expression ExpressionParser::postfix(Expression subject) {
  while (true) {
    if (accept(".")) {
      const bool is_index = peek().kind == Lexeme::Kind::integer;
      subject =
          node(is_index ? Expression::Kind::item : Expression::Kind::attribute, std::move(subject));
      if (is_index) {
        add_operand(subject, number());
      } else {
        subject.name = expect_name();
      }
    } else if (accept("[")) {
      subject = subscript(std::move(subject));
    } else if (accept("(")) {
      subject = node(Expression::Kind::call, std::move(subject));
      arguments(subject);
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::subscript(Expression subject) {
  const auto bound = [&] { return at(":") || at("]") ? constant({}) : expression(); };
  Expression access = node(Expression::Kind::item, std::move(subject));
  add_operand(access, at(":") ? constant({}) : expressions());
  if (accept(":")) {
    access.kind = Expression::Kind::slice;
    add_operand(access, bound());
    add_operand(access, accept(":") ? bound() : constant({}));
  }
  expect("]");
  return access;
}

void ExpressionParser::arguments(Expression& call) {
  while (!at(")")) {
    if (at("*") || at("**")) {
      fail_at(peek().line,
              fmt::format("unpacking arguments with '{}' is not supported", peek().text));
    }
    if (at("=", 1) || !call.keywords.empty()) {
      call.keywords.push_back(expect_name());
      expect("=");
    }
    add_operand(call, expression());
    if (!accept(",")) break;
  }
  expect(")");
}

Expression ExpressionParser::primary() {
  const Lexeme::Kind kind = peek().kind;
  if (kind == Lexeme::Kind::integer || kind == Lexeme::Kind::real) return number();
  if (kind == Lexeme::Kind::string) {
    Text text;
    while (peek().kind == Lexeme::Kind::string) text.append(next().text);
    return constant(std::move(text));
  }
  if (kind == Lexeme::Kind::name) {
    Expression variable = node(Expression::Kind::variable);
    variable.name = expect_name();
    if (std::optional<Value> value = named_constant(variable.name.view()))
      return constant(*std::move(value));
    return variable;
  }
  if (accept("[")) return collection(Expression::Kind::list, "]");
  if (accept("{")) return collection(Expression::Kind::dict, "}");
  if (!accept("(")) fail_expected("a value");
  Expression inner = at(")") ? node(Expression::Kind::tuple) : expressions();
  expect(")");
  return inner;
}

Expression ExpressionParser::number() {
  const Lexeme& lexeme = next();
  const std::string_view digits = lexeme.text;
  std::from_chars_result result{};
  double real = 0;
  std::int64_t integer = 0;
  if (lexeme.kind == Lexeme::Kind::real) {
    result = std::from_chars(digits.begin(), digits.end(), real);
  } else {
    const int base = digits.starts_with("0x")   ? 16
                     : digits.starts_with("0o") ? 8
                     : digits.starts_with("0b") ? 2
                                                : 10;
    result = std::from_chars(digits.begin() + (base == 10 ? 0 : 2), digits.end(), integer, base);
  }
  if (result.ec != std::errc{} || result.ptr != digits.end()) {
    fail_at(lexeme.line, fmt::format("'{}' is no number within the limit of 64 bits", digits));
  }
  return constant(lexeme.kind == Lexeme::Kind::real ? Value::real(real) : Value::integer(integer));
}

Expression ExpressionParser::collection(Expression::Kind kind, std::string_view closing) {
  Expression items = node(kind);
  while (!at(closing)) {
    add_operand(items, expression());
    if (kind == Expression::Kind::dict) {
      expect(":");
      add_operand(items, expression());
    }
    if (!accept(",")) break;
  }
  expect(closing);
  return items;
}

Expression ExpressionParser::target() {
  const DepthGuard level = descend();
  Expression first = single_target();
  if (!at(",")) return first;
  Expression tuple = node(Expression::Kind::tuple, std::move(first));
  while (accept(",") && !at(")")) add_operand(tuple, single_target());
  return tuple;
}

Expression ExpressionParser::single_target() {
  if (accept("(")) {
    Expression inner = target();
    expect(")");
    return inner;
  }
  if (named_constant(peek().text)) fail_expected("a name");
  Expression variable = node(Expression::Kind::variable);
  variable.name = expect_name();
  if (!accept(".")) return variable;
  Expression member = node(Expression::Kind::attribute, std::move(variable));
  member.name = expect_name();
  return member;
}

}  // namespace troupe::jinja
