#pragma once

#include <optional>

#include "text/template/value.hpp"

// Values as text. Strings and keys keep their origin; brackets, quotes and numbers are the model's.
namespace troupe::jinja {

/// Python's `str`.
Text to_text(const Value& value);

/// Python's `repr`.
Text to_repr(const Value& value);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator;
  Text key_separator;
};

/// Python's `json.dumps`.
Text to_json(const Value& value, const JsonStyle& style);

}  // namespace troupe::jinja
