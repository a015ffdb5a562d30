#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/json/value.hpp"

namespace troupe::grammar {

struct JsonOptions {
  bool flexible_whitespace = false;  // Otherwise one space after `,` and `:`, and no other.
  bool formats_bind = true;
};

/// What an output must look like, as plain data. Each kind reads only the fields that it names.
struct Constraint {
  enum class Kind {
    json_schema,    // `schema`, `json`
    regex,          // `text`, matching the whole of this part
    choice,         // One of `strings`.
    gbnf,           // `text`
    literal,        // `text`
    special_token,  // The `special: true` token that `text` spells.
    free_text,      // Any text, even none, that holds none of `strings`.
    sequence,       // `parts`
    any_of,         // `parts`
    repeat,         // `parts[0]`, from `min_count` to `max_count` times
  };

  Kind kind = Kind::json_schema;
  json::Value schema;
  JsonOptions json;
  std::string text;
  std::vector<std::string> strings;
  std::vector<Constraint> parts;
  int min_count = 0;
  std::optional<int> max_count;
  /// The request's field that this came from, for refusals. A part without one has its parent's.
  std::string field;
};

/// Equal exactly when two constraints are the same, apart from their `field`.
std::string identity(const Constraint& constraint);

}  // namespace troupe::grammar
