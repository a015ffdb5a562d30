#include "text/grammar/strings/regex_parser.hpp"

#include <fmt/core.h>

#include <charconv>

#include "text/grammar/strings/char_class.hpp"
#include "text/grammar/strings/edges.hpp"
#include "text/utf8.hpp"

namespace troupe::grammar {
namespace {

class RegexParser {
 public:
  RegexParser(std::string_view regex, Disputed disputed, CompileBudget& budget)
      : regex_(regex),
        rest_(regex),
        budget_(budget),
        scope_{.generous = disputed == Disputed::taken_in} {}

  Expression parse() {
    budget_.spend(regex_.size());
    Expression expression = parse_choice();
    if (!rest_.empty()) fail("a ')' that closes nothing", rest_);
    return expression;
  }

 private:
  using Kind = Expression::Kind;

  /// What holds until the end of the group.
  struct Scope {
    int depth = 0;
    bool ignores_case = false;
    bool dot_takes_all = false;
    bool generous = false;  // Either reading will do. A negative lookahead turns this round.
  };

  /// `from` is the rest of the regex, starting at the fault.
  [[noreturn]] void fail(std::string_view fault, std::string_view from,
                         std::string_view ending = "") const {
    const std::size_t offset = utf8::length(regex_.substr(0, regex_.size() - from.size()));
    throw Refusal(fmt::format("the regex has {} at offset {}{}", fault, offset, ending));
  }

  [[noreturn]] void unsupported(std::string_view construct, std::string_view from) const {
    fail(construct, from, ", which is not supported");
  }

  bool take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  bool next_is_one_of(std::string_view characters) const {
    return !rest_.empty() && characters.find(rest_[0]) != std::string_view::npos;
  }

  /// Reads up to `most` digits. A large number becomes `unlimited`.
  std::optional<std::uint32_t> take_number(int base, std::size_t most = std::string_view::npos) {
    const std::string_view digits = rest_.substr(0, most);
    std::uint32_t number = unlimited;
    const char* first = digits.data();
    const char* end = std::from_chars(first, first + digits.size(), number, base).ptr;
    if (end == first) return std::nullopt;
    rest_.remove_prefix(end - first);
    return std::min(number, unlimited);
  }

  static Expression only_part_or_whole(Expression whole) {
    if (whole.parts.size() == 1) return std::move(whole.parts[0]);
    return whole;
  }

  static Expression around(Expression part, Expression whole) {
    whole.parts.push_back(std::move(part));
    return whole;
  }

  Expression parse_choice() {
    Expression choice{.kind = Kind::choice};
    do {
      budget_.spend(4);
      Expression sequence;
      while (!rest_.empty() && !next_is_one_of("|)")) sequence.parts.push_back(parse_term());
      choice.parts.push_back(only_part_or_whole(std::move(sequence)));
    } while (take("|"));
    return only_part_or_whole(std::move(choice));
  }

  Expression parse_term() {
    budget_.spend(8);
    const std::string_view start = rest_;
    if (take_quantifier()) fail("a quantifier with nothing to repeat", start);
    Expression atom = parse_atom();
    const std::string_view quantifier = rest_;
    const std::optional<Counts> counts = take_quantifier();
    if (!counts) return atom;
    if (counts->empty()) fail("a quantifier whose minimum is above its maximum", quantifier);
    if (take("+")) unsupported("a possessive quantifier", quantifier);
    take("?");  // A lazy quantifier matches the same texts.
    return around(std::move(atom), {.kind = Kind::repeat, .counts = *counts});
  }

  std::optional<Counts> take_quantifier() {
    if (take("*")) return Counts{};
    if (take("+")) return Counts{1};
    if (take("?")) return Counts{0, 1};
    const std::string_view start = rest_;
    if (!take("{")) return std::nullopt;
    const std::optional<std::uint32_t> min = take_number(10);
    const std::optional<std::uint32_t> max = take(",") ? take_number(10) : min;
    if ((min || max) && take("}")) return Counts{min.value_or(0), max.value_or(unlimited)};
    rest_ = start;  // It is a plain brace.
    return std::nullopt;
  }

  Expression parse_atom() {
    const std::string_view start = rest_;
    if (take("(")) return parse_group(start);
    if (take("^") || take("\\A")) return {.kind = Kind::text_start};
    if (scope_.generous && take("$")) return end_or_last_newline();
    if (take("$") || take("\\Z") || take("\\z")) return {.kind = Kind::text_end};
    if (take("\\b")) return {.kind = Kind::word_boundary};
    if (take("\\B")) return {.kind = Kind::word_boundary, .negated = true};
    if (take("[")) return characters(parse_class(start));
    if (take(".")) {
      return characters(scope_.dot_takes_all ? CharClass({{0, last_character}}) : CharClass::dot());
    }
    if (const auto named = take_class_escape(false)) return characters(*named);
    if (rest_.size() > 1 && rest_[0] == '\\' &&
        (rest_[1] == 'k' || (rest_[1] >= '1' && rest_[1] <= '9'))) {
      unsupported("a backreference", start);
    }
    const char32_t character = parse_character();
    if (scope_.ignores_case) return characters(literal_class({character, character}));
    return {.kind = Kind::characters, .ranges = {{character, character}}};
  }

  /// Python's `$` also holds before a final newline.
  Expression end_or_last_newline() {
    budget_.spend(16);
    const Expression newline{.kind = Kind::characters, .ranges = {{'\n', '\n'}}};
    return around({.parts = {around(newline, {.kind = Kind::repeat, .counts = {0, 1}}),
                             {.kind = Kind::text_end}}},
                  {.kind = Kind::lookahead});
  }

  Expression characters(const CharClass& members) {
    budget_.spend(2 * members.size());
    return {.kind = Kind::characters,
            .ranges = scope_.generous ? members.in_either_reading() : members.in_both_readings()};
  }

  CharClass literal_class(CharRange range) {
    return in_any_case(CharClass({range}), std::min<std::size_t>(range.last - range.first, 3000));
  }

  CharClass in_any_case(CharClass members, std::size_t cased_characters) {
    if (!scope_.ignores_case) return members;
    budget_.spend(30 + 4 * cased_characters);
    members.add_other_cases();
    return members;
  }

  Expression parse_group(std::string_view start) {
    const Scope outer = scope_;
    if (++scope_.depth > max_regex_depth) {
      fail(fmt::format("groups nested more than {} deep", max_regex_depth), start);
    }
    if (take("?<=") || take("?<!")) unsupported("a lookbehind", start);
    if (take("?P=")) unsupported("a backreference", start);
    if (take("?>")) unsupported("an atomic group", start);
    if (take("?(")) unsupported("a conditional group", start);
    const bool negated = take("?!");
    const bool looks_ahead = negated || take("?=");
    scope_.generous = scope_.generous != negated;
    if (!looks_ahead && (take("?<") || take("?P<"))) {
      const std::size_t end = rest_.find_first_of(">()[]\\|");
      if (end == 0 || end == std::string_view::npos || rest_[end] != '>') {
        fail("a malformed group name", start);
      }
      rest_.remove_prefix(end + 1);
    } else if (!looks_ahead && take("?") && !parse_flags(start)) {
      --scope_.depth;
      return {};
    }
    Expression body = parse_choice();
    if (!take(")")) fail("a '(' that is not closed", start);
    scope_ = outer;
    if (!looks_ahead) return body;
    return around(std::move(body), {.kind = Kind::lookahead, .negated = negated});
  }

  /// Reads what follows `(?`, and returns whether a body follows that.
  bool parse_flags(std::string_view start) {
    if (rest_.starts_with(")")) fail("an unknown kind of group", start);
    for (bool on = true; !take(":");) {
      if (take(")")) return false;
      if (take("i")) {
        scope_.ignores_case = on;
      } else if (take("s")) {
        scope_.dot_takes_all = on;
      } else if (on && take("-")) {
        on = false;
      } else if (next_is_one_of("amxLU")) {
        unsupported(fmt::format("the flag '{}'", rest_[0]), rest_);
      } else if (!take("u")) {
        fail("an unknown kind of group", start);
      }
    }
    return true;
  }

  CharClass parse_class(std::string_view start) {
    const bool negated = take("^");
    CharClass members;
    while (!take("]")) {
      if (rest_.empty()) fail("a '[' that is not closed", start);
      const CharClass item = parse_class_item(negated);
      budget_.spend(2 * item.size());
      members.add(item);
    }
    if (negated) members.negate();
    return members;
  }

  CharClass parse_class_item(bool in_negated_class) {
    const std::string_view start = rest_;
    if (auto named = take_posix_class()) return std::move(*named);
    // Next to a named class, a hyphen stands for itself.
    if (auto named = take_class_escape(in_negated_class)) {
      if (take("-")) named->add(CharClass({{'-', '-'}}));
      return std::move(*named);
    }
    const char32_t first = parse_character();
    if (rest_.size() < 2 || rest_[1] == ']' || !take("-")) return literal_class({first, first});
    if (auto named = take_class_escape(in_negated_class)) {
      named->add(literal_class({first, first}));
      named->add(CharClass({{'-', '-'}}));
      return std::move(*named);
    }
    const char32_t last = parse_character();
    if (last < first) fail("a range that runs backwards", start);
    return literal_class({first, last});
  }

  std::optional<CharClass> take_posix_class() {
    if (!rest_.starts_with("[:")) return std::nullopt;
    const std::string_view name = rest_.substr(2, rest_.substr(2, 8).find(":]"));
    std::optional<CharClass> members = CharClass::posix(name);
    if (!members || !take(fmt::format("[:{}:]", name))) return std::nullopt;
    return in_any_case(std::move(*members), 52);
  }

  std::optional<CharClass> take_class_escape(bool in_negated_class) {
    const std::string_view start = rest_;
    if (!take("\\") || !next_is_one_of("dDsSwWpP")) {
      rest_ = start;
      return std::nullopt;
    }
    const auto letter = static_cast<char>(rest_[0] | 0x20);
    const bool negated = rest_[0] != letter;
    rest_.remove_prefix(1);
    // Python's further digits count only when negated or generous.
    const bool both_readings = in_negated_class || scope_.generous || mixes_readings_;
    CharClass members =
        letter == 'p' ? parse_property(start) : CharClass::shorthand(letter, both_readings);
    if (negated) members.negate();
    return members;
  }

  CharClass parse_property(std::string_view start) {
    const bool braced = take("{");
    const std::size_t size = braced ? rest_.find('}') : 1;
    if (size > rest_.size()) fail("a malformed escape", start);
    const std::string_view name = rest_.substr(0, size);
    rest_.remove_prefix(size + (braced ? 1 : 0));
    budget_.spend(2000);
    std::optional<CharClass> members = CharClass::property(name);
    if (!members) {
      unsupported(fmt::format("the Unicode property '{}'", utf8::sanitize(name.substr(0, 40))),
                  start);
    }
    return in_any_case(std::move(*members), 3000);
  }

  char32_t parse_character() {
    const std::string_view start = rest_;
    if (!take("\\")) return take_character(rest_);
    if (rest_.empty()) fail("a '\\' with nothing after it", start);
    if (next_is_one_of("01234567")) return *take_number(8, rest_[0] < '4' ? 3 : 2);
    if (next_is_one_of("xuU")) return parse_code_point(start);
    const char32_t escaped = take_character(rest_);
    // Outside a class, `\b` has been read as a word boundary.
    if (const std::size_t index = std::u32string_view(U"abtnvfr").find(escaped);
        index != std::u32string_view::npos) {
      return '\a' + static_cast<char32_t>(index);
    }
    const auto is_letter = [](char32_t code) { return (code | 0x20) - 'a' < 26; };
    if (escaped == 'c' && !rest_.empty() && is_letter(static_cast<unsigned char>(rest_[0]))) {
      return take_character(rest_) % 32;
    }
    // Dialects give the other letters different meanings.
    if (is_letter(escaped)) unsupported(fmt::format("the escape '{}'", start.substr(0, 2)), start);
    return escaped;
  }

  char32_t parse_code_point(std::string_view start) {
    const std::size_t digits = rest_[0] == 'x' ? 2 : rest_[0] == 'u' ? 4 : 8;
    rest_.remove_prefix(1);
    const bool braced = take("{");
    const std::optional<std::uint32_t> code = braced ? take_number(16) : take_hex(digits);
    if (!code || *code > last_character || (braced && !take("}"))) {
      fail("a malformed escape", start);
    }
    const std::string_view after = rest_;
    if (*code >> 10 == 0xD800 >> 10 && take("\\u")) {
      const std::uint32_t low = take_hex(4).value_or(0);
      if (low >> 10 == 0xDC00 >> 10) return 0x10000 + ((*code & 0x3FF) << 10) + (low & 0x3FF);
    }
    rest_ = after;
    return *code;
  }

  std::optional<std::uint32_t> take_hex(std::size_t digits) {
    const std::size_t before = rest_.size();
    const std::optional<std::uint32_t> number = take_number(16, digits);
    return before - rest_.size() == digits ? number : std::nullopt;
  }

  std::string_view regex_;
  std::string_view rest_;
  CompileBudget& budget_;
  Scope scope_;
  // In `[\d\D]`, the halves must be read alike to make a whole.
  bool mixes_readings_ = regex_.find("\\D") != std::string_view::npos;
};

}  // namespace

Expression parse_regex(std::string_view regex, Disputed disputed, CompileBudget& budget) {
  return RegexParser(regex, disputed, budget).parse();
}

}  // namespace troupe::grammar
