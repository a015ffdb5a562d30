#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/template/operators.hpp"
#include "text/template/value.hpp"

namespace troupe::jinja {

/// The variable that holds a block's text while its filters run. No template can spell it.
inline constexpr std::string_view block_variable = "<block>";

/// The comments name each kind's operands.
struct Expression {
  enum class Kind {
    constant,
    variable,
    list,         // The items.
    tuple,        // The items.
    dict,         // Keys and values in turn.
    attribute,    // The subject.
    item,         // The subject and the key.
    slice,        // The subject, start, stop and stride.
    call,         // The function, then the arguments.
    filter,       // The subject, then the arguments.
    test,         // The subject, then the arguments.
    negative,     // One.
    positive,     // One.
    logical_not,  // One.
    logical_and,  // Two.
    logical_or,   // Two.
    binary,       // Two or, in a chain such as a < b < c, more.
    conditional,  // The condition, then the value if it holds and the value if not.
  };

  Kind kind = Kind::constant;
  int line = 0;
  int height = 1;
  Value constant;
  Text name;                  // Of a variable, attribute, filter or test.
  Builtin builtin = nullptr;  // Null for a filter or test that is unknown.
  std::vector<Expression> operands;
  std::vector<Operator> operators;  // One between each two operands.
  std::vector<Text> keywords;       // The names of the last arguments.
};

using Body = std::vector<Statement>;

struct Signature {
  Text name;
  std::vector<Text> parameters;
  // As in Jinja, a macro takes each of these only if its body mentions it.
  bool takes_varargs = false;
  bool takes_kwargs = false;
  bool takes_caller = false;
};

/// The comments name each kind's expressions and bodies.
struct Statement {
  enum class Kind {
    print,         // The value.
    branch,        // A condition for each body, but for that of `else`.
    loop,          // The target, the items, perhaps a condition; the body, perhaps that of `else`.
    assign,        // The target and the value.
    assign_block,  // The target and the filters; the body.
    filter_block,  // The filters; the body.
    with,          // Targets and values in turn; the body.
    macro,         // The defaults of the last parameters; the body.
    call_block,    // The call; a body that holds one macro, the caller.
    break_loop,
    continue_loop,
  };

  Kind kind = Kind::print;
  int line = 0;
  std::vector<Expression> expressions;
  std::vector<Body> bodies;
  Signature signature;  // Of a macro.
};

}  // namespace troupe::jinja
