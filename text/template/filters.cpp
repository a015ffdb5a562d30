// The filters for single values. Those for lists are in list_filters.cpp.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "text/template/access.hpp"
#include "text/template/builtins.hpp"
#include "text/template/characters.hpp"
#include "text/template/format.hpp"
#include "text/template/operators.hpp"
#include "text/template/print.hpp"
#include "text/template/strings.hpp"

namespace troupe::jinja {
namespace {

template <Text (*change)(const Text&)>
Value on_text(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return change(to_text(subject));
}

Text unchanged(const Text& text) {
  return text;
}

Text safe(const Text& text) {
  return text.as_markup();
}

Text title_words(const Text& text) {
  return title(text, [](char32_t code) {
    return is_space(code) || std::u32string_view(U"-({[<").find(code) != std::u32string_view::npos;
  });
}

Value trim(const Value& subject, const Arguments& arguments) {
  return strip(to_text(subject), Parameters(arguments, {"chars"}).get(0), Side::both);
}

Value center(const Value& subject, const Arguments& arguments) {
  return pad(to_text(subject), Parameters(arguments, {"width"}).integer(0, 80), Text(" "),
             Side::both);
}

Value replace_filter(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"old", "new", "count"});
  return replace(to_text(subject), to_text(given[0]), to_text(given[1]), given.integer(2, -1));
}

Value format(const Value& subject, const Arguments& arguments) {
  if (arguments.named.empty()) {
    return format_percent(to_text(subject), Value::list(arguments.positional, ListKind::tuple));
  }
  auto values = std::make_shared<Dict>();
  for (const auto& [name, value] : arguments.named) values->set(Text(name), value);
  return format_percent(to_text(subject), Value::dict(std::move(values)));
}

Text indentation(const Value& width) {
  return width.is_text() ? width.as_text() : repeat(Text(" "), width.as_integer());
}

Value indent(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"width", "first", "blank"});
  const Text prefix = indentation(given.get(0, Value::integer(4)));
  Text text = subject.as_text();
  text.append("\n");
  const Items lines = split_lines(text, false);
  Text out;
  for (const Value& line : lines) {
    const bool is_first = &line == lines.data();
    if (!is_first) out.append("\n");
    if (is_first ? given.flag(1) : line.is_true() || given.flag(2)) out.append(prefix);
    out.append(line.as_text());
  }
  return out;
}

Value tojson(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"ensure_ascii", "indent", "separators", "sort_keys"});
  JsonStyle style{.ensure_ascii = given.flag(0), .sort_keys = given.flag(3)};
  if (!given.get(1).is_none()) style.indent = indentation(given[1]);
  if (given.get(2).is_none()) {
    style.item_separator = Text(style.indent ? "," : ", ");
    style.key_separator = Text(": ");
  } else {
    if (length(given[2]) != 2) fail("'tojson' needs two separators");
    style.item_separator = get_item(given[2], Value::integer(0)).as_text();
    style.key_separator = get_item(given[2], Value::integer(1)).as_text();
  }
  return to_json(subject, style);
}

Value or_default(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"default_value", "boolean"});
  const bool is_missing = subject.is_undefined() || (given.flag(1) && !subject.is_true());
  return is_missing ? given.get(0, Text()) : subject;
}

Value length_filter(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return Value::integer(length(subject));
}

/// Without what Python allows and from_chars does not: spaces around, a plus, 1_000.
std::string bare_number(const Text& text) {
  Budget::spend_on_scan(text.size());
  const Text stripped = strip(text, {}, Side::both);
  std::string_view bytes = stripped.view();
  if (bytes.starts_with('+') && !bytes.starts_with("+-")) bytes.remove_prefix(1);
  const auto is_digit = [&](std::size_t i) {
    return i < bytes.size() && bytes[i] >= '0' && bytes[i] <= '9';
  };
  std::string bare;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (bytes[i] != '_' || !is_digit(i - 1) || !is_digit(i + 1)) bare += bytes[i];
  }
  return bare;
}

std::optional<double> read_real(const Value& value) {
  if (value.is_number() || value.is_undefined()) return value.as_number();
  if (!value.is_text()) return std::nullopt;
  const std::string bare = bare_number(value.as_text());
  double number = 0;
  const auto [end, error] = std::from_chars(bare.data(), bare.data() + bare.size(), number);
  if (error != std::errc{} || end != bare.data() + bare.size()) return std::nullopt;
  return number;
}

Value to_float(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"default"});
  const std::optional<double> number = read_real(subject);
  return number ? Value::real(*number) : given.get(0, Value::real(0));
}

Value to_int(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"default", "base"});
  if (subject.is_integer()) return Value::integer(subject.as_integer());
  if (const std::int64_t base = given.integer(1, 10);
      subject.is_text() && base >= 2 && base <= 36) {
    std::string bare = bare_number(subject.as_text());
    if (bare.starts_with(base == 16 ? "0x" : base == 8 ? "0o" : base == 2 ? "0b" : " "))
      bare.erase(0, 2);
    std::int64_t number = 0;
    const auto [end, error] =
        std::from_chars(bare.data(), bare.data() + bare.size(), number, static_cast<int>(base));
    if (error == std::errc{} && end == bare.data() + bare.size()) return Value::integer(number);
  }
  const std::optional<double> number = read_real(subject);
  return number && std::isfinite(*number) ? Value::integer(truncate(*number))
                                          : given.get(0, Value::integer(0));
}

Value absolute(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  if (!subject.is_integer()) return Value::real(std::abs(subject.as_number()));
  return subject.as_integer() < 0 ? negate(subject) : Value::integer(subject.as_integer());
}

Value round_filter(const Value& subject, const Arguments& arguments) {
  constexpr std::int64_t max_digits = 300;
  const Parameters given(arguments, {"precision", "method"});
  const std::int64_t digits = std::min(given.integer(0, 0), max_digits);
  if (digits < 0) fail("'round' with a negative precision is not supported");
  const Text method = given.get(1, Text("common")).as_text();
  if (method.view() == "common") {
    if (subject.is_integer()) return Value::integer(subject.as_integer());
    // Through decimal digits, so that ties are judged on the exact value.
    return Value::real(
        read_real(Text(fmt::format("{:.{}f}", subject.as_number(), digits))).value_or(0));
  }
  if (method.view() != "ceil" && method.view() != "floor")
    fail_unsupported("rounding method", method.view());
  const double scale = std::pow(10.0, static_cast<double>(digits));
  const double scaled = subject.as_number() * scale;
  return Value::real((method.view() == "ceil" ? std::ceil(scaled) : std::floor(scaled)) / scale +
                     0.0);
}

constexpr NamedBuiltin filters[] = {
    {"abs", absolute},
    {"capitalize", on_text<capitalize>},
    {"center", center},
    {"count", length_filter},
    {"d", or_default},
    {"default", or_default},
    {"e", on_text<escape_html>},
    {"escape", on_text<escape_html>},
    {"float", to_float},
    {"format", format},
    {"indent", indent},
    {"int", to_int},
    {"length", length_filter},
    {"lower", on_text<lower>},
    {"replace", replace_filter},
    {"round", round_filter},
    {"safe", on_text<safe>},
    {"string", on_text<unchanged>},
    {"title", on_text<title_words>},
    {"tojson", tojson},
    {"trim", trim},
    {"upper", on_text<upper>},
};

}  // namespace

Builtin find_filter(std::string_view name) {
  const NamedBuiltin* entry = find_in(filters, name);
  return entry != nullptr ? entry->builtin : find_list_filter(name);
}

}  // namespace troupe::jinja
