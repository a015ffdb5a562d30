#pragma once

#include <deque>

#include "text/template/builtins.hpp"
#include "text/template/scope.hpp"
#include "text/template/syntax.hpp"

namespace troupe::jinja {

/// One rendering, under a Budget. Statements are in execute.cpp, expressions in evaluate.cpp.
class Interpreter {
 public:
  explicit Interpreter(const Dict& globals) : globals_(globals) {}

  /// Throws TemplateError, naming the line.
  Text render(const Body& body);

 private:
  enum class Flow { onward, break_loop, continue_loop };

  [[nodiscard]] DepthGuard descend(int line);

  Flow execute(const Body& body, Scope& scope, Text& out);
  Flow execute(const Statement& statement, Scope& scope, Text& out);
  Flow run_loop(const Statement& statement, Scope& scope, Text& out);
  Flow run_block(const Statement& statement, Scope& scope, Text& out);
  Flow run_with(const Statement& statement, Scope& scope, Text& out);
  void run_simple(const Statement& statement, Scope& scope, Text& out);
  void assign(const Expression& target, const Value& value, Scope& scope);
  Value call_macro(const Function& function, const Arguments& arguments);
  void bind_parameters(const Statement& macro, const Arguments& arguments, Scope& scope);

  Value evaluate(const Expression& expression, const Scope& scope);
  Value variable(const Expression& expression, const Scope& scope) const;
  Value collection(const Expression& expression, const Scope& scope);
  Value access(const Expression& expression, const Scope& scope);
  Value logic(const Expression& expression, const Scope& scope);
  Value binary(const Expression& expression, const Scope& scope);
  Value run_builtin(const Expression& expression, const Scope& scope);
  Value callee_of(const Expression& expression, const Scope& scope);
  /// `caller` is the body of a `call` block, or null.
  Value call(const Expression& expression, const Scope& scope, const Value* caller);
  Arguments arguments_of(const Expression& call, const Scope& scope);

  const Dict& globals_;
  std::deque<Dict> namespaces_;  // Owned here, since they can contain themselves.
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace troupe::jinja
