#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/json/value.hpp"

namespace troupe::cli {

struct Instance {
  std::string text;  // As Python writes it.
  std::optional<bool> valid;
};

/// A schema, with the instances to try against it.
struct SchemaCase {
  std::string id;                    // As JSON. The line's number when it has none.
  std::optional<std::string> error;  // Why the line cannot be used.
  json::Value schema;
  std::vector<Instance> instances;
};

inline constexpr std::size_t max_case_file_bytes = 1 << 30;

/// A file, or standard input for "-"; unpacked if it is gzip. Throws std::runtime_error.
std::string read_case_file(const std::string& path);

/// `text` has a `{"id","schema","tests"}` on each line, or is one such object, an array of them, or
/// a plain schema. A line that is malformed is a case with an error.
void for_each_case(std::string_view text, const std::function<void(const SchemaCase&)>& visit);

}  // namespace troupe::cli
