#include "cli/grammar/python_json.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <unordered_map>

#include "text/json/value.hpp"

namespace troupe::cli::python {
namespace {

constexpr std::string_view escaped_bytes = "\"\\\b\f\n\r\t";
constexpr std::string_view escape_letters = "\"\\bfnrt";

/// fmt and Python agree on the shortest digits, and on when to use an exponent.
std::string float_repr(double number) {
  if (std::isinf(number)) return number < 0 ? "-Infinity" : "Infinity";
  std::string text = fmt::format("{}", number);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

void append_code_point(std::string& out, unsigned code) {
  const int tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr unsigned leads[] = {0, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(leads[tail] | code >> (6 * tail));
  for (int i = tail - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

class Reader {
 public:
  explicit Reader(std::string_view text) : text_(text) {}

  void read_document(Node& node) {
    read_value(node, 0);
    skip_space();
    if (at_ < text_.size()) fail("more follows the first value");
  }

 private:
  [[noreturn]] void fail(std::string_view what) const {
    throw json::Error(fmt::format("not valid JSON at byte {}: {}", at_ + 1, what));
  }

  bool skip_any(std::string_view bytes) {
    const std::size_t start = at_;
    at_ = std::min(text_.find_first_not_of(bytes, at_), text_.size());
    return at_ > start;
  }

  void skip_space() { skip_any(" \t\r\n"); }

  bool take(std::string_view word) {
    if (!text_.substr(at_).starts_with(word)) return false;
    at_ += word.size();
    return true;
  }

  bool take_after_space(std::string_view word) {
    skip_space();
    return take(word);
  }

  void read_value(Node& node, int depth) {
    if (depth > max_depth) {
      throw json::Error(fmt::format("the JSON nests deeper than {} levels", max_depth));
    }
    skip_space();
    const std::size_t start = at_;
    if (take("{")) {
      read_object(node, depth);
    } else if (take("[")) {
      read_array(node, depth);
    } else if (take("\"")) {
      node.kind = Node::Kind::string;
      node.text = read_string();
    } else {
      node.text = read_scalar();
    }
    node.source = text_.substr(start, at_ - start);
  }

  void read_array(Node& node, int depth) {
    node.kind = Node::Kind::array;
    if (take_after_space("]")) return;
    do {
      read_value(node.children.emplace_back(), depth + 1);
    } while (take_after_space(","));
    if (!take("]")) fail("expected , or ]");
  }

  /// A repeated key keeps its first place and its last value.
  void read_object(Node& node, int depth) {
    node.kind = Node::Kind::object;
    if (take_after_space("}")) return;
    std::unordered_map<std::string, std::size_t> places;
    do {
      if (!take_after_space("\"")) fail("expected a key in double quotes");
      std::string key = read_string();
      if (!take_after_space(":")) fail("expected :");
      const auto [place, is_new] = places.emplace(key, node.children.size());
      if (is_new) node.children.emplace_back();
      Node& member = node.children[place->second];
      member = Node{.key = std::move(key)};
      read_value(member, depth + 1);
    } while (take_after_space(","));
    if (!take("}")) fail("expected , or }");
  }

  std::string read_string() {
    std::string out;
    while (!take("\"")) {
      if (at_ == text_.size()) fail("a string is not closed");
      if (static_cast<unsigned char>(text_[at_]) < ' ') fail("a control character is not escaped");
      if (take("\\")) {
        read_escape(out);
      } else {
        out += text_[at_++];
      }
    }
    return out;
  }

  void read_escape(std::string& out) {
    if (take("u")) return append_code_point(out, read_code_point());
    if (take("/")) return out.push_back('/');
    for (std::size_t i = 0; i < escape_letters.size(); ++i) {
      if (take(escape_letters.substr(i, 1))) return out.push_back(escaped_bytes[i]);
    }
    fail("an unknown escape");
  }

  unsigned read_code_point() {
    const unsigned first = read_hex();
    const std::size_t after_first = at_;
    if (first >> 10 == 0xD800 >> 10 && take("\\u")) {
      const unsigned second = read_hex();
      if (second >> 10 == 0xDC00 >> 10) return 0x10000 + ((first & 0x3FF) << 10 | (second & 0x3FF));
    }
    at_ = after_first;
    return first;
  }

  unsigned read_hex() {
    const std::string_view digits = text_.substr(at_, 4);
    unsigned code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
    if (end - digits.data() != 4) fail("\\u needs four hexadecimal digits");
    at_ += 4;
    return code;
  }

  void require_digits() {
    if (!skip_any("0123456789")) fail("expected a digit");
  }

  std::string read_scalar() {
    for (const char* word : {"null", "true", "false", "NaN", "Infinity", "-Infinity"}) {
      if (take(word)) return word;
    }
    const std::size_t start = at_;
    take("-");
    if (!take("0") && !skip_any("0123456789")) fail("expected a value");
    const std::size_t integer_end = at_;
    if (take(".")) require_digits();
    if (take("e") || take("E")) {
      if (!take("+")) take("-");
      require_digits();
    }
    const std::string number(text_.substr(start, at_ - start));
    if (at_ > integer_end) return float_repr(std::strtod(number.c_str(), nullptr));
    return number == "-0" ? "0" : number;
  }

  std::string_view text_;
  std::size_t at_ = 0;
};

void write_string(std::string& out, std::string_view text) {
  out += '"';
  for (const char byte : text) {
    if (const auto place = escaped_bytes.find(byte); place != std::string_view::npos) {
      out += {'\\', escape_letters[place]};
    } else if (static_cast<unsigned char>(byte) < ' ') {
      out += fmt::format("\\u{:04x}", static_cast<int>(byte));
    } else {
      out += byte;
    }
  }
  out += '"';
}

void write_node(std::string& out, const Node& node) {
  if (node.kind == Node::Kind::string) return write_string(out, node.text);
  if (node.kind == Node::Kind::scalar) {
    out += node.text;
    return;
  }
  const bool is_object = node.kind == Node::Kind::object;
  out += is_object ? '{' : '[';
  for (const Node& child : node.children) {
    if (&child != node.children.data()) out += ", ";
    if (is_object) {
      write_string(out, child.key);
      out += ": ";
    }
    write_node(out, child);
  }
  out += is_object ? '}' : ']';
}

}  // namespace

const Node* Node::find(std::string_view name) const {
  if (kind != Kind::object) return nullptr;
  const auto member = std::ranges::find(children, name, &Node::key);
  return member == children.end() ? nullptr : &*member;
}

void loads(std::string_view text, Node& node) {
  Reader(text).read_document(node);
}

std::string dumps(const Node& node) {
  std::string out;
  write_node(out, node);
  return out;
}

}  // namespace troupe::cli::python
