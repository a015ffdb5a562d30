#include <fmt/core.h>

#include "text/template/access.hpp"
#include "text/template/interpreter.hpp"

namespace troupe::jinja {

Value Interpreter::evaluate(const Expression& expression, const Scope& scope) {
  const DepthGuard level = descend(expression.line);
  switch (expression.kind) {
    case Expression::Kind::constant:
      return expression.constant;
    case Expression::Kind::variable:
      return variable(expression, scope);
    case Expression::Kind::list:
    case Expression::Kind::tuple:
    case Expression::Kind::dict:
      return collection(expression, scope);
    case Expression::Kind::attribute:
    case Expression::Kind::item:
    case Expression::Kind::slice:
      return access(expression, scope);
    case Expression::Kind::call:
      return call(expression, scope, nullptr);
    case Expression::Kind::filter:
    case Expression::Kind::test:
      return run_builtin(expression, scope);
    case Expression::Kind::binary:
      return binary(expression, scope);
    default:
      return logic(expression, scope);
  }
}

Value Interpreter::variable(const Expression& expression, const Scope& scope) const {
  const Value* value = scope.find(expression.name.view());
  if (value == nullptr) value = globals_.find(expression.name.view());
  return value != nullptr ? *value : Value::undefined(expression.name);
}

Value Interpreter::collection(const Expression& expression, const Scope& scope) {
  Items items;
  items.reserve(expression.operands.size());
  for (const Expression& operand : expression.operands) items.push_back(evaluate(operand, scope));
  if (expression.kind != Expression::Kind::dict) {
    return Value::list(std::move(items), expression.kind == Expression::Kind::list
                                             ? ListKind::list
                                             : ListKind::tuple);
  }
  auto members = std::make_shared<Dict>();
  for (std::size_t i = 0; i < items.size(); i += 2) members->set(items[i], items[i + 1]);
  return Value::dict(std::move(members));
}

Value Interpreter::access(const Expression& expression, const Scope& scope) {
  const auto operand = [&](std::size_t place) {
    return evaluate(expression.operands[place], scope);
  };
  const Value subject = operand(0);
  if (expression.kind == Expression::Kind::attribute)
    return get_attribute(subject, expression.name);
  const Value first = operand(1);
  if (expression.kind == Expression::Kind::item) return get_item(subject, first);
  const Value stop = operand(2);
  return get_slice(subject, first, stop, operand(3));
}

/// The operators that look at their first operand before anything else.
Value Interpreter::logic(const Expression& expression, const Scope& scope) {
  Value first = evaluate(expression.operands[0], scope);
  switch (expression.kind) {
    case Expression::Kind::negative:
      return negate(first);
    case Expression::Kind::positive:
      return negate(negate(first));
    case Expression::Kind::logical_not:
      return Value::boolean(!first.is_true());
    case Expression::Kind::conditional:
      return evaluate(expression.operands[first.is_true() ? 1 : 2], scope);
    default:
      if (first.is_true() == (expression.kind == Expression::Kind::logical_or)) return first;
      return evaluate(expression.operands[1], scope);
  }
}

Value Interpreter::binary(const Expression& expression, const Scope& scope) {
  Value left = evaluate(expression.operands[0], scope);
  for (std::size_t i = 1;; ++i) {
    Value right = evaluate(expression.operands[i], scope);
    line_ = expression.line;
    Value result = apply(expression.operators[i - 1], left, right);
    if (i == expression.operators.size() || !result.is_true()) return result;
    left = std::move(right);
  }
}

Arguments Interpreter::arguments_of(const Expression& call, const Scope& scope) {
  Arguments arguments;
  const std::size_t first_named = call.operands.size() - call.keywords.size();
  for (std::size_t i = 1; i < call.operands.size(); ++i) {
    Value value = evaluate(call.operands[i], scope);
    if (i < first_named) {
      arguments.positional.push_back(std::move(value));
    } else {
      arguments.named.emplace_back(call.keywords[i - first_named].view(), std::move(value));
    }
  }
  line_ = call.line;
  return arguments;
}

Value Interpreter::run_builtin(const Expression& expression, const Scope& scope) {
  if (expression.builtin == nullptr) {
    fail_unsupported(expression.kind == Expression::Kind::filter ? "filter" : "test",
                     expression.name.view());
  }
  const Value subject = evaluate(expression.operands[0], scope);
  Arguments arguments = arguments_of(expression, scope);
  arguments.callee = expression.name.view();
  return expression.builtin(subject, arguments);
}

Value Interpreter::callee_of(const Expression& expression, const Scope& scope) {
  if (expression.kind != Expression::Kind::attribute) return evaluate(expression, scope);
  const Value subject = evaluate(expression.operands[0], scope);
  Value method = get_attribute(subject, expression.name);
  if (!method.is_undefined()) return method;
  if (subject.is_list() || subject.is_dict()) fail_unsupported("method", expression.name.view());
  fail(fmt::format("{} has no method '{}'", subject.description(), expression.name.view()));
}

Value Interpreter::call(const Expression& expression, const Scope& scope, const Value* caller) {
  const Value callee = callee_of(expression.operands[0], scope);
  const Function& function = callee.as_function();
  Arguments arguments = arguments_of(expression, scope);
  arguments.callee = function.name;
  if (caller != nullptr) arguments.named.emplace_back("caller", *caller);
  if (function.macro != nullptr) return call_macro(function, arguments);
  Value result = function.builtin(function.subject, arguments);
  if (function.builtin != namespace_members) return result;
  Dict& members = namespaces_.emplace_back();
  for (const auto& [name, value] : result.as_dict().members()) members.set(name, value);
  return Value::name_space(members);
}

}  // namespace troupe::jinja
