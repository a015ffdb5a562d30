#pragma once

// Reading the parts of a tokenizer's file, with errors that name the field.

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>

#include "text/json/value.hpp"
#include "text/token.hpp"

namespace troupe::tokenizer {

inline constexpr TokenId max_vocabulary_size = 1 << 22;

/// The file is sound, but uses the feature that the message names. Damage is a json::Error.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Returns `read()`, and puts the name before any complaint about damage.
template <class Read>
decltype(auto) within(std::string_view name, Read read) {
  try {
    return read();
  } catch (const json::Error& error) {
    throw json::Error(fmt::format("{}: {}", name, error.what()));
  }
}

template <class Read>
decltype(auto) read_field(const json::Value& parent, std::string_view name, Read read) {
  return within(name, [&] { return read(parent[name]); });
}

inline std::string_view string_field(const json::Value& parent, std::string_view name) {
  return read_field(parent, name,
                    [](const json::Value& value) { return std::string_view(value.as_string()); });
}

inline const json::Array& array_field(const json::Value& parent, std::string_view name) {
  return *read_field(parent, name, [](const json::Value& value) { return &value.as_array(); });
}

inline bool bool_field(const json::Value& parent, std::string_view name, bool fallback = false) {
  return read_field(parent, name, [fallback](const json::Value& value) {
    return value.is_null() ? fallback : value.as_bool();
  });
}

inline TokenId as_token_id(const json::Value& value) {
  const std::int64_t id = value.as_integer();
  if (id < 0 || id >= max_vocabulary_size) {
    throw json::Error(fmt::format("the id {} is not from 0 to {}", id, max_vocabulary_size - 1));
  }
  return static_cast<TokenId>(id);
}

}  // namespace troupe::tokenizer
