#pragma once

#include "text/template/value.hpp"

// Python's operators.
namespace troupe::jinja {

enum class Operator {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in
};

Value apply(Operator operation, const Value& left, const Value& right);
Value negate(const Value& value);
bool equal(const Value& left, const Value& right);
bool less(const Value& left, const Value& right);

}  // namespace troupe::jinja
