#include "text/template/parser.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "text/template/expression_parser.hpp"

namespace troupe::jinja {
namespace {

bool mentions(const Expression& expression, std::string_view name) {
  if (expression.kind == Expression::Kind::variable) return expression.name.view() == name;
  return std::ranges::any_of(expression.operands,
                             [&](const Expression& operand) { return mentions(operand, name); });
}

bool mentions(const Body& body, std::string_view name) {
  const auto in_part = [&](const auto& part) { return mentions(part, name); };
  return std::ranges::any_of(body, [&](const Statement& statement) {
    return std::ranges::any_of(statement.expressions, in_part) ||
           std::ranges::any_of(statement.bodies, in_part);
  });
}

// As in Jinja, an unknown filter or test under a condition fails only if it is reached.
void check_builtins(const Expression& expression) {
  if (expression.kind == Expression::Kind::conditional) return;
  const bool is_filter = expression.kind == Expression::Kind::filter;
  if ((is_filter || expression.kind == Expression::Kind::test) && expression.builtin == nullptr) {
    fail_at(expression.line, fmt::format("the {} '{}' is not supported",
                                         is_filter ? "filter" : "test", expression.name.view()));
  }
  for (const Expression& operand : expression.operands) check_builtins(operand);
}

void check_builtins(const Body& body) {
  for (const Statement& statement : body) {
    if (statement.kind == Statement::Kind::branch) continue;
    for (const Expression& expression : statement.expressions) check_builtins(expression);
    for (const Body& inner : statement.bodies) check_builtins(inner);
  }
}

class Parser {
 public:
  explicit Parser(std::string_view source) : in_(lex(source)) {}

  Body whole() { return body({}); }

 private:
  /// Stops before the name of a tag in `endings`, or with none at the end of the template.
  Body body(std::initializer_list<std::string_view> endings) {
    const DepthGuard level = in_.descend();
    const int first_line = in_.peek().line;
    Body statements;
    while (in_.peek().kind != Lexeme::Kind::end) {
      const Lexeme& lexeme = in_.next();
      if (lexeme.kind == Lexeme::Kind::block_begin &&
          std::ranges::any_of(endings, [&](std::string_view name) { return in_.at(name); })) {
        return statements;
      }
      Statement& statement = statements.emplace_back();
      statement.line = lexeme.line;
      if (lexeme.kind == Lexeme::Kind::data) {
        statement.expressions.push_back({.line = lexeme.line, .constant = Text(lexeme.text)});
        continue;
      }
      if (lexeme.kind == Lexeme::Kind::print_begin) {
        statement.expressions.push_back(in_.expressions());
      } else {
        tag(statement);
      }
      in_.expect_tag_end();
    }
    if (endings.size() > 0) {
      fail_at(first_line, fmt::format("a block lacks its '{}'", *endings.begin()));
    }
    return statements;
  }

  /// Closes the open tag and adds the body after it. Returns the name of the tag that ended it.
  std::string_view add_body(Statement& statement, std::initializer_list<std::string_view> endings) {
    in_.accept(":");
    in_.expect_tag_end();
    statement.bodies.push_back(body(endings));
    return in_.next().text;
  }

  /// A body that `break` may or may not stand in.
  std::string_view add_body(Statement& statement, std::initializer_list<std::string_view> endings,
                            bool is_in_loop) {
    const bool outer = std::exchange(is_in_loop_, is_in_loop);
    const std::string_view ending = add_body(statement, endings);
    is_in_loop_ = outer;
    return ending;
  }

  void tag(Statement& statement) {
    const Text word = in_.expect_name();
    const std::string_view name = word.view();
    if (name == "if") return branch(statement);
    if (name == "for") return loop(statement);
    if (name == "set") return assignment(statement);
    if (name == "with") return with(statement);
    if (name == "call") return call_block(statement);
    if (name == "macro") {
      statement.signature.name = in_.expect_name();
      parameters(statement);
      macro_body(statement, "endmacro");
    } else if (name == "filter") {
      statement.kind = Statement::Kind::filter_block;
      statement.expressions.push_back(in_.block_filters(true));
      add_body(statement, {"endfilter"});
    } else if (name == "generation") {  // Marks text for training. Only its scope shows.
      statement.kind = Statement::Kind::with;
      add_body(statement, {"endgeneration"}, false);
    } else if (name == "break" || name == "continue") {
      if (!is_in_loop_) fail_at(statement.line, fmt::format("'{}' stands outside a loop", name));
      statement.kind =
          name == "break" ? Statement::Kind::break_loop : Statement::Kind::continue_loop;
    } else if (name.starts_with("end") || name == "else" || name == "elif") {
      fail_at(statement.line, fmt::format("'{}' does not belong to the open block", name));
    } else {
      fail_at(statement.line, fmt::format("the tag '{}' is not supported", name));
    }
  }

  void branch(Statement& statement) {
    statement.kind = Statement::Kind::branch;
    std::string_view ending;
    do {
      statement.expressions.push_back(in_.expressions(false));
      ending = add_body(statement, {"endif", "elif", "else"});
    } while (ending == "elif");
    if (ending == "else") add_body(statement, {"endif"});
  }

  void loop(Statement& statement) {
    statement.kind = Statement::Kind::loop;
    statement.expressions.push_back(in_.target());
    in_.expect("in");
    statement.expressions.push_back(in_.expressions(false));
    if (in_.accept("if")) statement.expressions.push_back(in_.expression());
    if (in_.at("recursive")) fail_at(statement.line, "a 'recursive' loop is not supported");
    if (add_body(statement, {"endfor", "else"}, true) == "else") add_body(statement, {"endfor"});
  }

  void assignment(Statement& statement) {
    statement.expressions.push_back(in_.target());
    if (in_.accept("=")) {
      statement.kind = Statement::Kind::assign;
      statement.expressions.push_back(in_.expressions());
    } else {
      statement.kind = Statement::Kind::assign_block;
      statement.expressions.push_back(in_.block_filters(false));
      add_body(statement, {"endset"});
    }
  }

  void with(Statement& statement) {
    statement.kind = Statement::Kind::with;
    while (in_.peek().kind != Lexeme::Kind::tag_end) {
      if (!statement.expressions.empty()) in_.expect(",");
      statement.expressions.push_back(in_.target());
      in_.expect("=");
      statement.expressions.push_back(in_.expression());
    }
    add_body(statement, {"endwith"});
  }

  void parameters(Statement& macro) {
    in_.expect("(");
    while (!in_.at(")")) {
      macro.signature.parameters.push_back(in_.expect_name());
      if (in_.at("=") || !macro.expressions.empty()) {
        in_.expect("=");
        macro.expressions.push_back(in_.expression());
      }
      if (!in_.accept(",")) break;
    }
    in_.expect(")");
  }

  void macro_body(Statement& macro, std::string_view ending) {
    macro.kind = Statement::Kind::macro;
    add_body(macro, {ending}, false);
    const auto takes = [&](std::string_view name) {
      return std::ranges::count(macro.signature.parameters, name, &Text::view) == 0 &&
             mentions(macro.bodies[0], name);
    };
    macro.signature.takes_varargs = takes("varargs");
    macro.signature.takes_kwargs = takes("kwargs");
    macro.signature.takes_caller = takes("caller");
  }

  void call_block(Statement& statement) {
    statement.kind = Statement::Kind::call_block;
    Statement& caller = statement.bodies.emplace_back().emplace_back();
    caller.line = statement.line;
    caller.signature.name = Text("caller");
    if (in_.at("(")) parameters(caller);
    statement.expressions.push_back(in_.expression());
    if (statement.expressions[0].kind != Expression::Kind::call) {
      fail_at(statement.line, "'call' needs a macro to call");
    }
    macro_body(caller, "endcall");
  }

  ExpressionParser in_;
  bool is_in_loop_ = false;
};

}  // namespace

Body parse(std::string_view source) {
  Body body = Parser(source).whole();
  check_builtins(body);
  return body;
}

}  // namespace troupe::jinja
