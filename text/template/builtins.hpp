#pragma once

#include <array>
#include <initializer_list>
#include <optional>
#include <span>

#include "text/template/value.hpp"

namespace troupe::jinja {

struct Arguments {
  std::string_view callee;  // For messages.
  Items positional;
  std::vector<std::pair<std::string_view, Value>> named;

  /// A named argument, or null.
  const Value* find(std::string_view name) const;
};

/// A builtin's arguments, matched to its parameters by place or by name.
class Parameters {
 public:
  /// Throws TemplateError for an argument that matches none of `names`.
  Parameters(const Arguments& arguments, std::initializer_list<std::string_view> names);

  /// Throws TemplateError when it was not given.
  const Value& operator[](std::size_t place) const;
  Value get(std::size_t place, const Value& fallback = {}) const;
  bool flag(std::size_t place) const { return get(place).is_true(); }
  std::int64_t integer(std::size_t place, std::int64_t fallback) const;

 private:
  static constexpr std::size_t max_parameters = 4;

  std::string_view callee_;
  std::array<std::string_view, max_parameters> names_{};
  std::array<const Value*, max_parameters> values_{};
};

/// Throws TemplateError if there is any.
void expect_no_arguments(const Arguments& arguments);

/// Towards zero. Throws TemplateError when no integer holds it.
std::int64_t truncate(double number);

struct NamedBuiltin {
  std::string_view name;
  Builtin builtin;
};

/// Null when absent.
const NamedBuiltin* find_in(std::span<const NamedBuiltin> table, std::string_view name);

// Each returns null for an unknown name.
Builtin find_filter(std::string_view name);
Builtin find_list_filter(std::string_view name);
Builtin find_test(std::string_view name);

/// The method bound to `subject`. One that would change its subject is undefined, as it is in
/// Jinja's sandbox.
std::optional<Value> find_method(const Value& subject, const Text& name);

std::span<const NamedBuiltin> global_functions();

/// The global `namespace`. It returns a mapping, which the interpreter copies into a namespace.
Value namespace_members(const Value& subject, const Arguments& arguments);

/// Throws TemplateError for a name that transformers keeps out of namespaces.
void check_namespace_name(const Value& name);

}  // namespace troupe::jinja
