#include "text/json/value.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace troupe::json {

Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

template <class T>
const T& Value::get(std::string_view expected) const {
  if (const T* value = std::get_if<T>(&data_)) return *value;
  throw Error(fmt::format("expected {}, found {}", expected, type_name()));
}

bool Value::as_bool() const {
  return get<bool>("a boolean");
}
std::int64_t Value::as_integer() const {
  return get<std::int64_t>("an integer");
}
double Value::as_number() const {
  return is_integer() ? static_cast<double>(as_integer()) : get<double>("a number");
}
const std::string& Value::as_string() const {
  return get<std::string>("a string");
}
const Array& Value::as_array() const {
  return get<Array>("an array");
}
const Object& Value::as_object() const {
  return get<Object>("an object");
}

const Value& Value::operator[](std::string_view key) const {
  static const Value absent;
  if (!is_object()) return absent;
  const Object& members = as_object();
  const auto found = std::ranges::find(members, key, &Member::first);
  return found == members.end() ? absent : found->second;
}

void Value::set(std::string_view key, Value value) {
  if (is_null()) data_ = Object{};
  as_object();
  auto& members = std::get<Object>(data_);
  const auto found = std::ranges::find(members, key, &Member::first);
  if (found == members.end()) {
    members.emplace_back(key, std::move(value));
  } else {
    found->second = std::move(value);
  }
}

std::string_view Value::type_name() const {
  constexpr std::array<std::string_view, 7> names{"null",     "a boolean", "an integer", "a number",
                                                  "a string", "an array",  "an object"};
  return names[data_.index()];
}

bool Value::operator==(const Value& other) const {
  return data_ == other.data_;
}

}  // namespace troupe::json
