#include "text/template/print.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "text/template/characters.hpp"
#include "text/template/operators.hpp"
#include "text/template/strings.hpp"

namespace troupe::jinja {
namespace {

std::string number_repr(const Value& number) {
  if (number.is_integer()) return std::to_string(number.as_integer());
  if (std::isnan(number.as_number())) return "nan";
  // fmt picks the digits and the notation as Python does, but drops a final ".0".
  const std::string digits = fmt::format("{}", number.as_number());
  return digits.find_first_of(".ei") == std::string::npos ? digits + ".0" : digits;
}

/// Writes a backslash and a letter if `code` is one of `escaped`.
bool append_short_escape(std::string& out, char32_t code, std::u32string_view escaped,
                         std::string_view letters) {
  const std::size_t place = escaped.find(code);
  if (place == std::u32string_view::npos) return false;
  out += '\\';
  out += letters[place];
  return true;
}

void append_string_repr(Text& out, const Text& text) {
  const auto has = [&](char quote) { return text.view().find(quote) != std::string_view::npos; };
  const bool is_single = !has('\'') || has('"');
  out.append(is_single ? "'" : "\"");
  out.append(text.rewritten([&](std::string& bytes, char32_t code, std::size_t) {
    if (append_short_escape(bytes, code, is_single ? U"\\\n\r\t'" : U"\\\n\r\t", "\\nrt'")) return;
    if (is_printable(code)) return append_character(bytes, code);
    bytes += hex_escape(code);
  }));
  out.append(is_single ? "'" : "\"");
}

void append_repr(Text& out, const Value& value) {
  if (value.is_text()) {
    append_string_repr(out, value.as_text());
  } else if (value.is_list(ListKind::list) || value.is_list(ListKind::tuple)) {
    const Items& items = value.as_list().items;
    const bool is_tuple = value.is_list(ListKind::tuple);
    out.append(is_tuple ? "(" : "[");
    for (const Value& item : items) {
      if (&item != items.data()) out.append(", ");
      append_repr(out, item);
    }
    out.append(!is_tuple ? "]" : items.size() == 1 ? ",)" : ")");
  } else if (value.is_dict()) {
    out.append("{");
    for (const Dict::Member& member : value.as_dict().members()) {
      if (&member != value.as_dict().members().data()) out.append(", ");
      append_repr(out, member.first);
      out.append(": ");
      append_repr(out, member.second);
    }
    out.append("}");
  } else if (value.type() == Value::Type::boolean) {
    out.append(value.is_true() ? "True" : "False");
  } else if (value.is_number()) {
    out.append(number_repr(value));
  } else if (value.is_none() || value.is_undefined()) {
    out.append(value.is_none() ? "None" : "Undefined");
  } else {
    fail(fmt::format("printing {} is not supported", value.description()));
  }
}

std::string json_scalar(const Value& value) {
  if (value.is_none()) return "null";
  if (value.type() == Value::Type::boolean) return value.is_true() ? "true" : "false";
  if (!value.is_number()) fail(fmt::format("cannot write {} as JSON", value.description()));
  if (std::isnan(value.as_number())) return "NaN";
  if (std::isinf(value.as_number())) return value.as_number() > 0 ? "Infinity" : "-Infinity";
  return number_repr(value);
}

class JsonWriter {
 public:
  explicit JsonWriter(const JsonStyle& style) : style_(style) {}

  const Text& text() const { return out_; }

  void write(const Value& value, int level) {
    if (value.is_text()) {
      write_string(value.as_text());
    } else if (value.is_list(ListKind::list) || value.is_list(ListKind::tuple)) {
      write_array(value.as_list().items, level);
    } else if (value.is_dict()) {
      write_object(value.as_dict(), level);
    } else {
      out_.append(json_scalar(value));
    }
  }

 private:
  static void append_utf16_escape(std::string& out, std::uint32_t code) {
    if (code < 0x10000) {
      out += fmt::format("\\u{:04x}", code);
    } else {
      append_utf16_escape(out, 0xD800 + ((code - 0x10000) >> 10));
      append_utf16_escape(out, 0xDC00 + (code & 0x3FF));
    }
  }

  void write_string(const Text& text) {
    out_.append("\"");
    out_.append(text.rewritten([&](std::string& out, char32_t code, std::size_t) {
      if (append_short_escape(out, code, U"\"\\\b\f\n\r\t", "\"\\bfnrt")) return;
      if (code < ' ' || (style_.ensure_ascii && code > '~')) return append_utf16_escape(out, code);
      append_character(out, code);
    }));
    out_.append("\"");
  }

  void break_line(int level) {
    if (!style_.indent) return;
    out_.append("\n");
    out_.append(repeat(*style_.indent, level));
  }

  void write_array(const Items& items, int level) {
    out_.append("[");
    for (const Value& item : items) {
      if (&item != items.data()) out_.append(style_.item_separator);
      break_line(level + 1);
      write(item, level + 1);
    }
    if (!items.empty()) break_line(level);
    out_.append("]");
  }

  void write_object(const Dict& dict, int level) {
    std::vector<const Dict::Member*> members;
    for (const Dict::Member& member : dict.members()) members.push_back(&member);
    if (style_.sort_keys) std::ranges::stable_sort(members, less, &Dict::Member::first);
    out_.append("{");
    for (const Dict::Member* member : members) {
      if (member != members.front()) out_.append(style_.item_separator);
      break_line(level + 1);
      const auto& [key, value] = *member;
      write_string(key.is_text() ? key.as_text() : Text(json_scalar(key)));
      out_.append(style_.key_separator);
      write(value, level + 1);
    }
    if (!members.empty()) break_line(level);
    out_.append("}");
  }

  const JsonStyle& style_;
  Text out_;
};

}  // namespace

Text to_text(const Value& value) {
  if (value.is_text()) return value.as_text();
  return value.is_undefined() ? Text() : to_repr(value);
}

Text to_repr(const Value& value) {
  Text out;
  append_repr(out, value);
  return out;
}

Text to_json(const Value& value, const JsonStyle& style) {
  JsonWriter writer(style);
  writer.write(value, 0);
  return writer.text();
}

}  // namespace troupe::jinja
