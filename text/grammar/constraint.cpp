#include "text/grammar/constraint.hpp"

#include <fmt/core.h>

#include "text/json/writer.hpp"

namespace troupe::grammar {
namespace {

void append_identity(std::string& out, const Constraint& constraint) {
  out += fmt::format("({} {:d}{:d} {} {} ", static_cast<int>(constraint.kind),
                     constraint.json.flexible_whitespace, constraint.json.formats_bind,
                     constraint.min_count, constraint.max_count.value_or(-1));
  json::append(out, constraint.schema);
  const auto append_text = [&](const std::string& text) {
    out.append(" ").append(std::to_string(text.size())).append(":").append(text);
  };
  append_text(constraint.text);
  for (const std::string& text : constraint.strings) append_text(text);
  for (const Constraint& part : constraint.parts) append_identity(out, part);
  out += ')';
}

}  // namespace

std::string identity(const Constraint& constraint) {
  std::string out;
  append_identity(out, constraint);
  return out;
}

}  // namespace troupe::grammar
