#include "text/template/format.hpp"

#include <fmt/core.h>

#include <charconv>
#include <optional>

#include "text/template/builtins.hpp"
#include "text/template/print.hpp"
#include "text/template/strings.hpp"

namespace troupe::jinja {
namespace {

constexpr int max_precision = 500;

/// How one value is written, in either notation.
struct Layout {
  Text fill{" "};
  std::optional<Side> padding;
  bool has_plus = false;
  bool has_zeros = false;
  int width = 0;
  std::optional<int> precision;
  char type = 0;
};

bool consume(std::string_view& rest, char expected) {
  if (!rest.starts_with(expected)) return false;
  rest.remove_prefix(1);
  return true;
}

int consume_number(std::string_view& rest) {
  int number = 0;
  if (rest.starts_with('-')) return number;
  const auto [end, error] = std::from_chars(rest.begin(), rest.end(), number);
  if (error == std::errc::result_out_of_range) check_text_size(std::string_view::npos);
  rest.remove_prefix(end - rest.begin());
  return number;
}

/// The part that both notations share: `+08.3f`.
void consume_layout(std::string_view& rest, Layout& layout) {
  layout.has_plus = consume(rest, '+');
  layout.has_zeros = consume(rest, '0');
  layout.width = consume_number(rest);
  if (consume(rest, '.')) layout.precision = consume_number(rest);
  if (!rest.empty() &&
      std::string_view("sridxXobfeg").find(rest.front()) != std::string_view::npos) {
    layout.type = rest.front();
    rest.remove_prefix(1);
  }
}

std::string number_digits(const Value& value, const Layout& layout) {
  if (layout.type == 0 && !layout.precision) return std::string(to_text(value).view());
  if (layout.type == 0) fail("a precision without a type, such as 'f', is not supported");
  if (std::string_view("feg").find(layout.type) == std::string_view::npos) {
    const char type = layout.type == 'i' ? 'd' : layout.type;
    return fmt::format(fmt::runtime(fmt::format("{{:{}}}", type)), value.as_integer());
  }
  const int precision = layout.precision.value_or(6);
  if (precision > max_precision)
    fail(fmt::format("a precision passes the limit of {} digits", max_precision));
  return fmt::format(fmt::runtime(fmt::format("{{:.{}{}}}", precision, layout.type)),
                     value.as_number());
}

Text lay_out(const Value& value, const Layout& layout) {
  if (layout.type == 's' || layout.type == 'r' || (layout.type == 0 && !value.is_number())) {
    Text text = layout.type == 'r' ? to_repr(value) : to_text(value);
    if (layout.precision) text = text.slice(0, text.offset_of(*layout.precision));
    return pad(text, layout.width, layout.fill, layout.padding.value_or(Side::right));
  }
  std::string digits = number_digits(value, layout);
  if (layout.has_plus && !digits.starts_with('-')) digits.insert(0, 1, '+');
  if (layout.has_zeros && layout.padding != Side::right && layout.width > std::ssize(digits)) {
    check_text_size(layout.width);
    digits.insert(digits.find_first_not_of("+-"), layout.width - digits.size(), '0');
  }
  return pad(Text(digits), layout.width, layout.fill, layout.padding.value_or(Side::left));
}

/// `rest` follows a `%` and its mapping key.
Text percent_field(std::string_view& rest, const Value& value) {
  const std::string_view start = rest;
  Layout layout;
  layout.padding = consume(rest, '-') ? Side::right : Side::left;
  consume_layout(rest, layout);
  if (layout.type == 0) {
    fail_unsupported("format", fmt::format("%{}", start.substr(0, start.size() - rest.size() + 1)));
  }
  const bool truncates = (layout.type == 'd' || layout.type == 'i') && !value.is_integer();
  return lay_out(truncates ? Value::integer(truncate(value.as_number())) : value, layout);
}

/// `specification` follows the colon.
Layout brace_layout(const Text& specification) {
  Layout layout;
  std::string_view rest = specification.view();
  const auto is_alignment = [&](std::size_t place) {
    return place < rest.size() && (rest[place] == '<' || rest[place] == '>');
  };
  if (const std::size_t fill_size = specification.offset_of(1); is_alignment(fill_size)) {
    layout.fill = specification.slice(0, fill_size);
    rest.remove_prefix(fill_size);
  }
  if (is_alignment(0)) {
    layout.padding = rest.front() == '<' ? Side::right : Side::left;
    rest.remove_prefix(1);
  }
  consume_layout(rest, layout);
  if (!rest.empty()) fail_unsupported("format", specification.view());
  return layout;
}

/// `field` stood between braces. `next` counts the fields without a name.
Text brace_field(const Text& field, const Arguments& arguments, std::size_t& next) {
  const std::size_t colon = std::min(field.view().find(':'), field.size());
  std::string_view name = field.view().substr(0, colon);
  const char conversion = name.ends_with("!r") || name.ends_with("!s") ? name.back() : '\0';
  if (conversion != 0) name.remove_suffix(2);
  if (name.find_first_of(".[!{") != std::string_view::npos)
    fail_unsupported("format field", field.view());
  const Value* value = arguments.find(name);
  if (name.find_first_not_of("0123456789") == std::string_view::npos) {
    const std::size_t place = name.empty() ? next++ : consume_number(name);
    value = place < arguments.positional.size() ? &arguments.positional[place] : nullptr;
  }
  if (value == nullptr) fail(fmt::format("no value for the format field {{{}}}", field.view()));
  const Layout layout = brace_layout(field.slice(std::min(colon + 1, field.size())));
  if (conversion == 0) return lay_out(*value, layout);
  return lay_out(conversion == 'r' ? to_repr(*value) : to_text(*value), layout);
}

}  // namespace

Text format_percent(const Text& pattern, const Value& values) {
  Budget::spend_on_scan(pattern.size());
  const Items items = values.is_list(ListKind::tuple) ? values.as_list().items : Items{values};
  std::size_t next = 0;
  Text out;
  std::string_view rest = pattern.view();
  while (!rest.empty()) {
    const std::size_t begin = pattern.size() - rest.size();
    const std::size_t literal_size = std::min(rest.find('%'), rest.size());
    rest.remove_prefix(literal_size);
    const bool has_field = consume(rest, '%');
    const bool is_doubled = has_field && consume(rest, '%');
    out.append(pattern.slice(begin, begin + literal_size + is_doubled));
    if (!has_field || is_doubled) continue;
    const Value* value = nullptr;
    if (const std::size_t close = rest.starts_with('(') ? rest.find(')') : std::string_view::npos;
        close != std::string_view::npos) {
      value = values.as_dict().find(rest.substr(1, close - 1));
      rest.remove_prefix(close + 1);
    } else if (next < items.size()) {
      value = &items[next++];
    }
    if (value == nullptr) fail("the format has a field without a value");
    out.append(percent_field(rest, *value));
  }
  if (next < items.size() && !values.is_dict()) fail("the format has more values than fields");
  return out;
}

Text format_braces(const Text& pattern, const Arguments& arguments) {
  Budget::spend_on_scan(pattern.size());
  const std::string_view bytes = pattern.view();
  std::size_t next = 0;
  Text out;
  for (std::size_t begin = 0; begin < bytes.size();) {
    const std::size_t brace = std::min(bytes.find_first_of("{}", begin), bytes.size());
    const bool is_doubled = brace + 1 < bytes.size() && bytes[brace + 1] == bytes[brace];
    out.append(pattern.slice(begin, brace + is_doubled));
    begin = brace + 2;
    if (brace == bytes.size() || is_doubled) continue;
    const std::size_t close = bytes.find('}', brace);
    if (close == std::string_view::npos || close == brace)
      fail("the format has a brace without its partner");
    out.append(brace_field(pattern.slice(brace + 1, close), arguments, next));
    begin = close + 1;
  }
  return out;
}

}  // namespace troupe::jinja
