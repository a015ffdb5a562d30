#include "text/template/lexer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>

#include "text/template/characters.hpp"
#include "text/template/limits.hpp"
#include "text/utf8.hpp"

namespace troupe::jinja {
namespace {

/// Every kind of line end becomes "\n", and one at the very end goes.
std::string normalize_lines(std::string_view source) {
  std::string text;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

bool is_digit(char byte) {
  return byte >= '0' && byte <= '9';
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Lexeme> run() {
    while (offset_ < source_.size()) {
      const std::size_t tag = find_tag();
      read_data(tag);
      if (tag < source_.size()) read_tag();
    }
    add(Lexeme::Kind::end, "");
    return std::move(lexemes_);
  }

 private:
  char at(std::size_t offset) const { return offset < source_.size() ? source_[offset] : '\0'; }
  bool has(std::size_t offset, std::string_view text) const {
    return source_.substr(offset).starts_with(text);
  }
  std::size_t after_opening(std::size_t tag) const {
    return tag + (at(tag + 2) == '-' || at(tag + 2) == '+' ? 3 : 2);
  }

  void add(Lexeme::Kind kind, std::string_view text) {
    lexemes_.push_back({kind, std::string(text), line_});
  }

  void advance_to(std::size_t offset) {
    line_ +=
        static_cast<int>(std::count(source_.begin() + offset_, source_.begin() + offset, '\n'));
    offset_ = offset;
  }

  std::size_t find_tag() const {
    for (std::size_t tag = offset_; (tag = source_.find('{', tag)) != std::string_view::npos;
         ++tag) {
      if (at(tag + 1) == '{' || at(tag + 1) == '%' || at(tag + 1) == '#') return tag;
    }
    return source_.size();
  }

  /// The text up to a tag, less the white space that the tag removes.
  void read_data(std::size_t tag) {
    std::string_view data = source_.substr(offset_, tag - offset_);
    if (at(tag + 2) == '-') {
      data = without_trailing_spaces(data);
    } else if (tag < source_.size() && at(tag + 1) != '{' && at(tag + 2) != '+') {
      const std::size_t line_start = data.rfind('\n') + 1;
      const bool starts_line = line_start > 0 || offset_ == 0 || at(offset_ - 1) == '\n';
      if (starts_line && skip_spaces(data, line_start) == data.size())
        data = data.substr(0, line_start);
    }
    if (!data.empty()) add(Lexeme::Kind::data, data);
    advance_to(tag);
  }

  /// If the tag closes at `offset`, where the text after it starts.
  std::optional<std::size_t> after_closing(std::size_t offset, std::string_view closing) const {
    const bool is_block = closing != "}}";
    if (at(offset) == '-' && has(offset + 1, closing)) return skip_spaces(source_, offset + 3);
    if (is_block && at(offset) == '+' && has(offset + 1, closing)) return offset + 3;
    if (has(offset, closing)) return offset + (is_block && at(offset + 2) == '\n' ? 3 : 2);
    return std::nullopt;
  }

  /// If the tag at `tag` holds only `word`, where its closing starts.
  std::optional<std::size_t> closing_of_word(std::size_t tag, std::string_view word) const {
    const std::size_t start = skip_spaces(source_, after_opening(tag));
    if (!has(tag, "{%") || !has(start, word)) return std::nullopt;
    const std::size_t closing = skip_spaces(source_, start + word.size());
    return after_closing(closing, "%}") ? std::optional(closing) : std::nullopt;
  }

  void read_tag() {
    if (has(offset_, "{#")) return skip_comment();
    if (const auto closing = closing_of_word(offset_, "raw")) return read_raw(*closing);
    const bool is_block = has(offset_, "{%");
    const std::string_view closing = is_block ? "%}" : "}}";
    const int first_line = line_;
    add(is_block ? Lexeme::Kind::block_begin : Lexeme::Kind::print_begin,
        source_.substr(offset_, 2));
    advance_to(after_opening(offset_));
    open_braces_ = 0;
    while (true) {
      advance_to(skip_spaces(source_, offset_));
      if (offset_ == source_.size())
        fail_at(first_line, fmt::format("a tag lacks its '{}'", closing));
      if (const auto end = after_closing(offset_, closing);
          end && (is_block || open_braces_ <= 0)) {
        add(Lexeme::Kind::tag_end, closing);
        return advance_to(*end);
      }
      read_lexeme();
    }
  }

  void skip_comment() {
    for (std::size_t offset = after_opening(offset_); offset < source_.size(); ++offset) {
      if (const auto end = after_closing(offset, "#}")) return advance_to(*end);
    }
    fail_at(line_, "a comment lacks its '#}'");
  }

  void read_raw(std::size_t closing) {
    const int first_line = line_;
    // Alone among blocks, `raw` keeps the newline after it.
    advance_to(has(closing, "%}") ? closing + 2 : *after_closing(closing, "%}"));
    for (std::size_t tag = offset_; (tag = source_.find("{%", tag)) != std::string_view::npos;
         ++tag) {
      if (const auto last = closing_of_word(tag, "endraw")) {
        read_data(tag);
        return advance_to(*after_closing(*last, "%}"));
      }
    }
    fail_at(first_line, "'raw' lacks its 'endraw'");
  }

  std::size_t skip_word(std::size_t offset) const {
    while (offset < source_.size()) {
      const Character next = character_at(source_, offset);
      if (next.code != '_' && !is_alphanumeric(next.code)) break;
      offset += next.size;
    }
    return offset;
  }

  void take(Lexeme::Kind kind, std::size_t end) {
    add(kind, source_.substr(offset_, end - offset_));
    advance_to(end);
  }

  void read_lexeme() {
    const char first = at(offset_);
    if (first == '"' || first == '\'') return read_string();
    if (is_digit(first)) return read_number();
    if (const std::size_t end = skip_word(offset_); end > offset_)
      return take(Lexeme::Kind::name, end);
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (has(offset_, pair)) return take(Lexeme::Kind::symbol, offset_ + 2);
    }
    if (std::string_view("+-*/%~[](){}<>=.:|,").find(first) == std::string_view::npos) {
      fail_at(line_, fmt::format("unexpected character '{}'",
                                 source_.substr(offset_, character_at(source_, offset_).size)));
    }
    open_braces_ += (first == '{') - (first == '}');
    take(Lexeme::Kind::symbol, offset_ + 1);
  }

  std::size_t skip_digits(std::size_t offset) const {
    while (is_digit(at(offset)) || (at(offset) == '_' && is_digit(at(offset + 1)))) ++offset;
    return offset;
  }

  void read_number() {
    const std::size_t whole_end = skip_digits(offset_);
    std::size_t end = whole_end;
    if (at(offset_ - 1) != '.') {  // `rows.0.1` is two subscripts.
      if (at(end) == '.' && is_digit(at(end + 1))) end = skip_digits(end + 1);
      const std::size_t exponent = end + (at(end + 1) == '+' || at(end + 1) == '-' ? 2 : 1);
      if ((at(end) == 'e' || at(end) == 'E') && is_digit(at(exponent))) end = skip_digits(exponent);
    }
    const bool has_base = at(offset_) == '0' &&
                          std::string_view("xob").find(at(offset_ + 1)) != std::string_view::npos;
    take(end == whole_end ? Lexeme::Kind::integer : Lexeme::Kind::real,
         has_base ? skip_word(offset_) : end);
    std::erase(lexemes_.back().text, '_');
  }

  void read_string() {
    std::string text;
    std::size_t offset = offset_ + 1;
    while (at(offset) != at(offset_)) {
      if (offset + 1 >= source_.size()) fail_at(line_, "a string lacks its closing quote");
      if (at(offset) == '\\') {
        offset = read_escape(offset + 1, text);
      } else {
        text += source_[offset++];
      }
    }
    add(Lexeme::Kind::string, text);
    advance_to(offset + 1);
  }

  /// `offset` follows a backslash. Returns the offset after the escape.
  std::size_t read_escape(std::size_t offset, std::string& out) const {
    const char letter = at(offset);
    if (const std::size_t place = std::string_view("\\'\"abfnrtv").find(letter);
        place != std::string_view::npos) {
      out += "\\'\"\a\b\f\n\r\t\v"[place];
      return offset + 1;
    }
    if (letter == '\n') return offset + 1;
    if (letter == 'N') fail_at(line_, "the escape '\\N' is not supported");
    const bool is_octal = letter >= '0' && letter <= '7';
    const std::size_t hex_size = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (!is_octal && hex_size == 0) {
      // Python keeps an unknown escape, and Jinja has by then spelt out what is not ASCII.
      const Character next = character_at(source_, offset);
      out += next.size == 1 ? std::string{'\\', letter} : hex_escape(next.code);
      return offset + next.size;
    }
    const std::string_view digits =
        is_octal ? source_.substr(offset, 3) : source_.substr(offset + 1, hex_size);
    std::uint32_t code = 0;
    const char* end = std::from_chars(digits.begin(), digits.end(), code, is_octal ? 8 : 16).ptr;
    const bool is_short = static_cast<std::size_t>(end - digits.begin()) < hex_size;
    if (is_short || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) {
      fail_at(line_, fmt::format("the escape '\\{}{}' is no character", letter, digits));
    }
    append_character(out, code);
    return end - source_.begin();
  }

  std::string_view source_;
  std::size_t offset_ = 0;
  int line_ = 1;
  int open_braces_ = 0;  // Inside a mapping, "}}" closes no tag.
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) {
  if (source.size() > max_source_bytes) {
    fail(fmt::format("the chat template passes the limit of {} MiB", max_source_bytes >> 20));
  }
  if (utf8::sanitize(source) != source) fail("the chat template is not UTF-8");
  return Lexer(normalize_lines(source)).run();
}

}  // namespace troupe::jinja
