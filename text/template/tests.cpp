// Jinja's tests: what may follow `is`.
#include "text/template/builtins.hpp"
#include "text/template/operators.hpp"
#include "text/template/print.hpp"

namespace troupe::jinja {
namespace {

using Type = Value::Type;

template <Type... types>
Value has_type(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return Value::boolean(((subject.type() == types) || ...));
}

template <Operator operation>
Value compares(const Value& subject, const Arguments& arguments) {
  return apply(operation, subject, Parameters(arguments, {"other"})[0]);
}

template <bool wanted>
Value is_boolean(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return Value::boolean(subject.is_same(Value::boolean(wanted)));
}

Value is_defined(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return Value::boolean(!subject.is_undefined());
}

Value is_sequence(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return Value::boolean(subject.is_text() || subject.is_indexed() || subject.is_dict() ||
                        subject.is_undefined());
}

Value leaves(const Value& subject, const Value& divisor, int remainder) {
  return Value::boolean(
      equal(apply(Operator::modulo, subject, divisor), Value::integer(remainder)));
}

template <int remainder>
Value has_parity(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return leaves(subject, Value::integer(2), remainder);
}

Value is_divisible_by(const Value& subject, const Arguments& arguments) {
  return leaves(subject, Parameters(arguments, {"num"})[0], 0);
}

Value is_same_as(const Value& subject, const Arguments& arguments) {
  return Value::boolean(subject.is_same(Parameters(arguments, {"other"})[0]));
}

template <bool wants_upper>
Value has_case(const Value& subject, const Arguments& arguments) {
  const Value text = to_text(subject);
  const Value method = find_method(text, Text(wants_upper ? "isupper" : "islower")).value();
  return method.as_function().builtin(text, arguments);
}

template <Builtin (*find)(std::string_view)>
Value names_builtin(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return Value::boolean(subject.is_text() && find(subject.as_text().view()) != nullptr);
}

// Jinja's undefined can be called and looped over, as far as a test can tell.
constexpr NamedBuiltin tests[] = {
    {"defined", is_defined},
    {"undefined", has_type<Type::undefined>},
    {"none", has_type<Type::none>},
    {"string", has_type<Type::text>},
    {"mapping", has_type<Type::dict>},
    {"boolean", has_type<Type::boolean>},
    {"integer", has_type<Type::integer>},
    {"float", has_type<Type::real>},
    {"number", has_type<Type::boolean, Type::integer, Type::real>},
    {"iterable", has_type<Type::text, Type::list, Type::dict, Type::loop, Type::undefined>},
    {"callable", has_type<Type::function, Type::loop, Type::undefined>},
    {"sequence", is_sequence},
    {"true", is_boolean<true>},
    {"false", is_boolean<false>},
    {"even", has_parity<0>},
    {"odd", has_parity<1>},
    {"divisibleby", is_divisible_by},
    {"sameas", is_same_as},
    {"lower", has_case<false>},
    {"upper", has_case<true>},
    {"filter", names_builtin<find_filter>},
    {"test", names_builtin<find_test>},
    {"in", compares<Operator::in>},
    {"==", compares<Operator::equal>},
    {"eq", compares<Operator::equal>},
    {"equalto", compares<Operator::equal>},
    {"!=", compares<Operator::not_equal>},
    {"ne", compares<Operator::not_equal>},
    {"<", compares<Operator::less>},
    {"lt", compares<Operator::less>},
    {"lessthan", compares<Operator::less>},
    {"<=", compares<Operator::less_equal>},
    {"le", compares<Operator::less_equal>},
    {">", compares<Operator::greater>},
    {"gt", compares<Operator::greater>},
    {"greaterthan", compares<Operator::greater>},
    {">=", compares<Operator::greater_equal>},
    {"ge", compares<Operator::greater_equal>},
};

}  // namespace

Builtin find_test(std::string_view name) {
  const NamedBuiltin* entry = find_in(tests, name);
  return entry != nullptr ? entry->builtin : nullptr;
}

}  // namespace troupe::jinja
