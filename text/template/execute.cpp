#include <fmt/core.h>

#include <algorithm>

#include "text/template/access.hpp"
#include "text/template/chat_template.hpp"
#include "text/template/interpreter.hpp"
#include "text/template/print.hpp"

namespace troupe::jinja {
namespace {

Value define_macro(const Statement& macro, const Scope& scope) {
  return Value::function(
      {.name = macro.signature.name.view(), .macro = &macro, .scope = scope.weak_from_this()});
}

/// Binds `varargs`, `kwargs` and `caller`, which take the arguments that no parameter does.
void bind_extras(const Signature& signature, const Arguments& arguments, Scope& scope) {
  const std::vector<Text>& parameters = signature.parameters;
  const Items& positional = arguments.positional;
  const auto bound = static_cast<std::ptrdiff_t>(std::min(parameters.size(), positional.size()));
  if (signature.takes_varargs) {
    scope.set("varargs",
              Value::list({positional.begin() + bound, positional.end()}, ListKind::tuple));
  } else if (positional.size() > parameters.size()) {
    fail(fmt::format("'{}' takes at most {} arguments", arguments.callee, parameters.size()));
  }
  const auto kwargs = signature.takes_kwargs ? std::make_shared<Dict>() : nullptr;
  if (signature.takes_caller) scope.set("caller", Value::undefined());
  for (const auto& [name, value] : arguments.named) {
    if (std::ranges::count(parameters.begin() + bound, parameters.end(), name, &Text::view) > 0)
      continue;
    if (name == "caller" && signature.takes_caller) {
      scope.set(name, value);
    } else if (kwargs) {
      kwargs->set(Text(name), value);
    } else {
      fail(fmt::format("'{}' got an unknown or repeated argument '{}'", arguments.callee, name));
    }
  }
  if (kwargs) scope.set("kwargs", Value::dict(kwargs));
}

}  // namespace

Text Interpreter::render(const Body& body) {
  try {
    Text out;
    execute(body, *Scope::inside(nullptr), out);
    return out;
  } catch (const TemplateError& error) {
    fail_at(line_, error.what());
  }
}

DepthGuard Interpreter::descend(int line) {
  line_ = line;
  Budget::spend(1);
  if (depth_ == max_render_depth) {
    fail(fmt::format("rendering recurses deeper than the limit of {} levels", max_render_depth));
  }
  return DepthGuard(depth_);
}

Interpreter::Flow Interpreter::execute(const Body& body, Scope& scope, Text& out) {
  for (const Statement& statement : body) {
    if (const Flow flow = execute(statement, scope, out); flow != Flow::onward) return flow;
  }
  return Flow::onward;
}

Interpreter::Flow Interpreter::execute(const Statement& statement, Scope& scope, Text& out) {
  const DepthGuard level = descend(statement.line);
  switch (statement.kind) {
    case Statement::Kind::branch:
      for (std::size_t i = 0; i < statement.bodies.size(); ++i) {
        if (i == statement.expressions.size() ||
            evaluate(statement.expressions[i], scope).is_true()) {
          return execute(statement.bodies[i], scope, out);
        }
      }
      return Flow::onward;
    case Statement::Kind::loop:
      return run_loop(statement, scope, out);
    case Statement::Kind::assign_block:
    case Statement::Kind::filter_block:
      return run_block(statement, scope, out);
    case Statement::Kind::with:
      return run_with(statement, scope, out);
    case Statement::Kind::break_loop:
      return Flow::break_loop;
    case Statement::Kind::continue_loop:
      return Flow::continue_loop;
    default:
      run_simple(statement, scope, out);
      return Flow::onward;
  }
}

void Interpreter::run_simple(const Statement& statement, Scope& scope, Text& out) {
  if (statement.kind == Statement::Kind::print) {
    out.append(to_text(evaluate(statement.expressions[0], scope)));
  } else if (statement.kind == Statement::Kind::assign) {
    assign(statement.expressions[0], evaluate(statement.expressions[1], scope), scope);
  } else if (statement.kind == Statement::Kind::macro) {
    scope.set(statement.signature.name.view(), define_macro(statement, scope));
  } else {
    const Value caller = define_macro(statement.bodies[0][0], scope);
    out.append(to_text(call(statement.expressions[0], scope, &caller)));
  }
}

Interpreter::Flow Interpreter::run_loop(const Statement& statement, Scope& scope, Text& out) {
  const Expression& target = statement.expressions[0];
  Loop::Condition condition;
  if (statement.expressions.size() > 2) {
    condition = [&](const Value& item) {
      const auto inner = Scope::inside(&scope);
      assign(target, item, *inner);
      return evaluate(statement.expressions[2], *inner).is_true();
    };
  }
  const auto loop = std::make_shared<Loop>(iterate(evaluate(statement.expressions[1], scope)),
                                           std::move(condition));
  const auto inner = Scope::inside(&scope);
  bool has_finished_pass = false;  // Jinja runs `else` unless some pass reached the body's end.
  for (std::size_t i = 0; const Value* item = loop->item(i); ++i) {
    loop->index = i;
    inner->variables.clear();
    assign(target, *item, *inner);
    inner->set("loop", Value::loop(loop));
    const Flow flow = execute(statement.bodies[0], *inner, out);
    if (flow == Flow::break_loop) break;
    has_finished_pass = has_finished_pass || flow == Flow::onward;
  }
  loop->finish();
  if (has_finished_pass || statement.bodies.size() == 1) return Flow::onward;
  inner->variables.clear();
  return execute(statement.bodies[1], *inner, out);
}

Interpreter::Flow Interpreter::run_block(const Statement& statement, Scope& scope, Text& out) {
  const auto inner = Scope::inside(&scope);
  Text captured;
  if (const Flow flow = execute(statement.bodies[0], *inner, captured); flow != Flow::onward)
    return flow;
  inner->set(block_variable, std::move(captured));
  const Value value = evaluate(statement.expressions.back(), *inner);
  if (statement.kind == Statement::Kind::assign_block) {
    assign(statement.expressions[0], value, scope);
  } else {
    out.append(to_text(value));
  }
  return Flow::onward;
}

Interpreter::Flow Interpreter::run_with(const Statement& statement, Scope& scope, Text& out) {
  const auto inner = Scope::inside(&scope);
  for (std::size_t i = 0; i < statement.expressions.size(); i += 2) {
    assign(statement.expressions[i], evaluate(statement.expressions[i + 1], scope), *inner);
  }
  return execute(statement.bodies[0], *inner, out);
}

void Interpreter::assign(const Expression& target, const Value& value, Scope& scope) {
  if (target.kind == Expression::Kind::variable) return scope.set(target.name.view(), value);
  if (target.kind == Expression::Kind::attribute) {
    check_namespace_name(target.name);
    return evaluate(target.operands[0], scope).as_namespace().set(target.name, value);
  }
  const Value parts = iterate(value);
  const Items& items = parts.as_list().items;
  if (items.size() != target.operands.size()) {
    fail(
        fmt::format("cannot unpack {} values into {} names", items.size(), target.operands.size()));
  }
  for (std::size_t i = 0; i < items.size(); ++i) assign(target.operands[i], items[i], scope);
}

void Interpreter::bind_parameters(const Statement& macro, const Arguments& arguments,
                                  Scope& scope) {
  const std::vector<Text>& parameters = macro.signature.parameters;
  const auto given = [&](std::size_t i) {
    return i < arguments.positional.size() ? &arguments.positional[i]
                                           : arguments.find(parameters[i].view());
  };
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Value* value = given(i);
    scope.set(parameters[i].view(), value != nullptr ? *value : Value::undefined(parameters[i]));
  }
  bind_extras(macro.signature, arguments, scope);
  // Defaults come last, since they may use the other parameters.
  const std::size_t first_default = parameters.size() - macro.expressions.size();
  for (std::size_t i = first_default; i < parameters.size(); ++i) {
    if (given(i) != nullptr) continue;
    scope.set(parameters[i].view(), evaluate(macro.expressions[i - first_default], scope));
  }
}

Value Interpreter::call_macro(const Function& function, const Arguments& arguments) {
  const std::shared_ptr<const Scope> home = function.scope.lock();
  if (!home) {
    fail(fmt::format("calling the macro '{}' after its block has ended is not supported",
                     function.name));
  }
  const int call_line = line_;
  const auto scope = Scope::inside(home.get());
  bind_parameters(*function.macro, arguments, *scope);
  Text out;
  execute(function.macro->bodies[0], *scope, out);
  line_ = call_line;
  return out;
}

}  // namespace troupe::jinja
