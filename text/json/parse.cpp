#include "text/json/parse.hpp"

#include <fmt/core.h>
#include <simdjson.h>

#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>
#include <optional>
#include <sstream>
#include <unordered_map>

#include "text/utf8.hpp"

namespace troupe::json {
namespace {

namespace ondemand = simdjson::ondemand;

enum class Dialect { strict, python };

std::string_view peek_token(ondemand::value& source) {
  const std::string_view token = source.raw_json_token();
  return token.substr(0, token.find_first_of(" \t\r\n"));
}

std::optional<double> peek_python_constant(ondemand::value& source) {
  if (source.raw_json_token().substr(0, 1).find_first_of("NI-") != 0) return std::nullopt;
  const std::string_view token = peek_token(source);
  if (token == "NaN") return NAN;
  if (token == "Infinity") return INFINITY;
  if (token == "-Infinity") return -INFINITY;
  return std::nullopt;
}

Value read_number(ondemand::value source) {
  const std::string_view token = peek_token(source);
  const double number = source.get_double();  // Also checks the spelling.
  std::int64_t integer = 0;
  const auto [end, error] = std::from_chars(token.begin(), token.end(), integer);
  if (error == std::errc{} && end == token.end()) return integer;
  return number;
}

Value read_value(ondemand::value source, Dialect dialect, int depth);

Object read_object(ondemand::object source, Dialect dialect, int depth) {
  Object members;
  std::unordered_map<std::string_view, std::size_t> places;  // The parser owns the keys.
  for (ondemand::field field : source) {
    const std::string_view key = field.unescaped_key();
    const auto [place, is_new] = places.emplace(key, members.size());
    if (is_new) members.emplace_back(key, nullptr);
    members[place->second].second = read_value(field.value(), dialect, depth);
  }
  return members;
}

Value read_value(ondemand::value source, Dialect dialect, int depth) {
  if (dialect == Dialect::python) {
    if (const std::optional<double> constant = peek_python_constant(source)) return *constant;
  }
  const ondemand::json_type type = source.type();
  const bool nests = type == ondemand::json_type::array || type == ondemand::json_type::object;
  if (nests && depth == max_depth) {
    throw Error(fmt::format("the JSON nests deeper than {} levels", max_depth));
  }
  switch (type) {
    case ondemand::json_type::array: {
      Array items;
      for (ondemand::value item : source.get_array()) {
        items.push_back(read_value(item, dialect, depth + 1));
      }
      return items;
    }
    case ondemand::json_type::object:
      return read_object(source.get_object(), dialect, depth + 1);
    case ondemand::json_type::number:
      return read_number(source);
    case ondemand::json_type::string:
      return source.get_string().value();
    case ondemand::json_type::boolean:
      return source.get_bool().value();
    case ondemand::json_type::null:
      break;
  }
  if (!source.is_null()) throw simdjson::simdjson_error(simdjson::N_ATOM_ERROR);
  return nullptr;
}

/// simdjson reads lazily, so it reports a misspelt scalar as a value of the wrong type.
std::string_view describe(simdjson::error_code error) {
  return error == simdjson::INCORRECT_TYPE ? "a value is misspelt" : simdjson::error_message(error);
}

Value parse_as(Dialect dialect, std::string_view text) {
  // Inside an array, scalars and trailing content need no cases of their own.
  const simdjson::padded_string padded(fmt::format("[{}]", utf8::without_bom(text)));
  ondemand::parser parser;
  try {
    ondemand::document document = parser.iterate(padded);
    Array values;
    for (ondemand::value item : document.get_array())
      values.push_back(read_value(item, dialect, 0));
    if (values.empty()) throw Error("not valid JSON: it is empty");
    if (values.size() > 1 || document.current_location().error() != simdjson::OUT_OF_BOUNDS) {
      throw Error("not valid JSON: more follows the first value");
    }
    return std::move(values.front());
  } catch (const simdjson::simdjson_error& error) {
    throw Error(fmt::format("not valid JSON: {}", describe(error.error())));
  }
}

}  // namespace

Value parse(std::string_view text) {
  return parse_as(Dialect::strict, text);
}

Value parse_config(std::string_view text) {
  return parse_as(Dialect::python, text);
}

std::string read_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) {
    throw Error(
        fmt::format("cannot read {}: {}", path.string(), std::strerror(file ? EISDIR : errno)));
  }
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

Value parse_file(const std::filesystem::path& path) {
  const std::string text = read_file(path);
  try {
    return parse_config(text);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", path.string(), error.what()));
  }
}

}  // namespace troupe::json
