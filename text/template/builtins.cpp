#include "text/template/builtins.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace troupe::jinja {

const Value* Arguments::find(std::string_view name) const {
  Budget::spend(named.size() / 8);
  for (const auto& [key, value] : named) {
    if (key == name) return &value;
  }
  return nullptr;
}

Parameters::Parameters(const Arguments& arguments, std::initializer_list<std::string_view> names)
    : callee_(arguments.callee) {
  std::ranges::copy(names, names_.begin());
  if (arguments.positional.size() > names.size()) {
    fail(fmt::format("'{}' takes at most {} arguments", callee_, names.size()));
  }
  for (std::size_t i = 0; i < arguments.positional.size(); ++i)
    values_[i] = &arguments.positional[i];
  for (const auto& [name, value] : arguments.named) {
    const std::size_t place = std::ranges::find(names, name) - names.begin();
    if (place == names.size() || values_[place] != nullptr) {
      fail(fmt::format("'{}' got an unknown or repeated argument '{}'", callee_, name));
    }
    values_[place] = &value;
  }
}

const Value& Parameters::operator[](std::size_t place) const {
  if (values_[place] == nullptr)
    fail(fmt::format("'{}' needs the argument '{}'", callee_, names_[place]));
  return *values_[place];
}

Value Parameters::get(std::size_t place, const Value& fallback) const {
  return values_[place] != nullptr ? *values_[place] : fallback;
}

std::int64_t Parameters::integer(std::size_t place, std::int64_t fallback) const {
  return get(place).is_none() ? fallback : values_[place]->as_integer();
}

void expect_no_arguments(const Arguments& arguments) {
  if (!arguments.positional.empty() || !arguments.named.empty()) {
    fail(fmt::format("'{}' takes no arguments", arguments.callee));
  }
}

std::int64_t truncate(double number) {
  if (!(std::abs(number) < 0x1p63)) fail("an integer passes the limit of 64 bits");
  return static_cast<std::int64_t>(number);
}

const NamedBuiltin* find_in(std::span<const NamedBuiltin> table, std::string_view name) {
  const auto entry = std::ranges::find(table, name, &NamedBuiltin::name);
  return entry == table.end() ? nullptr : &*entry;
}

}  // namespace troupe::jinja
