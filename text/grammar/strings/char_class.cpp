#include "text/grammar/strings/char_class.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace troupe::grammar {
namespace {

struct CategoryName {
  std::string_view code;
  std::string_view name;
};

/// A code of one letter covers every category that starts with it.
constexpr CategoryName category_names[] = {{"L", "Letter"},
                                           {"Lu", "Uppercase_Letter"},
                                           {"Ll", "Lowercase_Letter"},
                                           {"Lt", "Titlecase_Letter"},
                                           {"LC", "Cased_Letter"},
                                           {"Lm", "Modifier_Letter"},
                                           {"Lo", "Other_Letter"},
                                           {"M", "Mark"},
                                           {"M", "Combining_Mark"},
                                           {"Mn", "Nonspacing_Mark"},
                                           {"Mc", "Spacing_Mark"},
                                           {"Me", "Enclosing_Mark"},
                                           {"N", "Number"},
                                           {"Nd", "Decimal_Number"},
                                           {"Nd", "digit"},
                                           {"Nl", "Letter_Number"},
                                           {"No", "Other_Number"},
                                           {"P", "Punctuation"},
                                           {"P", "punct"},
                                           {"Pc", "Connector_Punctuation"},
                                           {"Pd", "Dash_Punctuation"},
                                           {"Ps", "Open_Punctuation"},
                                           {"Pe", "Close_Punctuation"},
                                           {"Pi", "Initial_Punctuation"},
                                           {"Pf", "Final_Punctuation"},
                                           {"Po", "Other_Punctuation"},
                                           {"S", "Symbol"},
                                           {"Sm", "Math_Symbol"},
                                           {"Sc", "Currency_Symbol"},
                                           {"Sk", "Modifier_Symbol"},
                                           {"So", "Other_Symbol"},
                                           {"Z", "Separator"},
                                           {"Zs", "Space_Separator"},
                                           {"Zl", "Line_Separator"},
                                           {"Zp", "Paragraph_Separator"},
                                           {"C", "Other"},
                                           {"Cc", "Control"},
                                           {"Cc", "cntrl"},
                                           {"Cf", "Format"},
                                           {"Cs", "Surrogate"},
                                           {"Co", "Private_Use"},
                                           {"Cn", "Unassigned"}};

/// Each class is given as the first and last characters of its ranges.
constexpr std::pair<std::string_view, std::string_view> posix_classes[] = {
    {"alnum", "09AZaz"},
    {"alpha", "AZaz"},
    {"ascii", {"\0\x7F", 2}},
    {"blank", "\t\t  "},
    {"cntrl", {"\0\x1F\x7F\x7F", 4}},
    {"digit", "09"},
    {"graph", "!~"},
    {"lower", "az"},
    {"print", " ~"},
    {"punct", "!/:@[`{~"},
    {"space", "\t\r  "},
    {"upper", "AZ"},
    {"word", "09AZ__az"},
    {"xdigit", "09AFaf"}};

constexpr CharRange shared_spaces[] = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},
                                       {0x1680, 0x1680}, {0x2000, 0x200A}, {0x2028, 0x2029},
                                       {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};

/// Python's `\w` is taken to hold all but these. Its real 700 ranges would swell every automaton.
constexpr CharRange ascii_and_symbols[] = {
    {0, 0xA9},         {0xAB, 0xB1},     {0xB4, 0xB4},     {0xB6, 0xB8},     {0xBB, 0xBB},
    {0xBF, 0xBF},      {0xD7, 0xD7},     {0xF7, 0xF7},     {0x2000, 0x206F}, {0x20A0, 0x2101},
    {0x2122, 0x2122},  {0x2190, 0x245F}, {0x2500, 0x2775}, {0x2794, 0x2BFF}, {0x3000, 0x3004},
    {0x3008, 0x3020},  {0xFE00, 0xFE6F}, {0xFEFF, 0xFEFF}, {0xFF01, 0xFF0F}, {0xFF1A, 0xFF20},
    {0x1F300, 0x1FAFF}};

struct CategoryRun {
  CharRange range;
  std::string_view code;
};

const std::vector<CategoryRun>& category_runs() {
  static const std::vector<CategoryRun> runs = [] {
    std::vector<CategoryRun> found;
    int previous = -1;
    for (char32_t character = 0; character <= last_character; ++character) {
      const auto point = static_cast<utf8proc_int32_t>(character);
      const int category = utf8proc_category(point);
      if (category != previous) found.push_back({{character}, utf8proc_category_string(point)});
      // Planes 4 to 13 are empty, and 15 and 16 are private up to their last two characters.
      if (character == 0x40000) character = 0xDFFFF;
      if (character == 0xF0000 || character == 0x100000) character += 0xFFFD;
      found.back().range.last = character;
      previous = category;
    }
    return found;
  }();
  return runs;
}

std::vector<CharRange> category_ranges(std::initializer_list<std::string_view> codes) {
  std::vector<CharRange> ranges;
  for (const CategoryRun& run : category_runs()) {
    const auto covers = [&](std::string_view code) { return run.code.starts_with(code); };
    if (std::ranges::any_of(codes, covers)) ranges.push_back(run.range);
  }
  return normalize_ranges(std::move(ranges), false);
}

/// Characters beside another case of theirs, both ways round and in order.
const std::vector<std::pair<char32_t, char32_t>>& case_pairs() {
  static const auto pairs = [] {
    constexpr utf8proc_int32_t last_cased = 0x1FFFF;
    std::vector<std::pair<char32_t, char32_t>> found;
    for (utf8proc_int32_t point = 0; point <= last_cased; ++point) {
      for (const utf8proc_int32_t other : {utf8proc_tolower(point), utf8proc_toupper(point)}) {
        if (other == point) continue;
        found.emplace_back(point, other);
        found.emplace_back(other, point);
      }
    }
    std::sort(found.begin(), found.end());
    found.erase(std::unique(found.begin(), found.end()), found.end());
    return found;
  }();
  return pairs;
}

/// With `mixes_ascii`, the Kelvin sign is a case of `k`, and so on.
std::vector<CharRange> with_other_cases(std::vector<CharRange> ranges, bool mixes_ascii) {
  const auto& pairs = case_pairs();
  // Twice, since two small letters may share one capital.
  for (int round = 0; round < 2; ++round) {
    for (const CharRange& range : normalize_ranges(ranges, false)) {
      auto pair = std::lower_bound(pairs.begin(), pairs.end(), std::pair{range.first, U'\0'});
      for (; pair != pairs.end() && pair->first <= range.last; ++pair) {
        const auto [own, other] = *pair;
        const bool is_new = other < range.first || other > range.last;
        if (is_new && (mixes_ascii || (own < 0x80) == (other < 0x80))) {
          ranges.push_back({other, other});
        }
      }
    }
  }
  return normalize_ranges(std::move(ranges), false);
}

void append_ranges(std::vector<CharRange>& ranges, const std::vector<CharRange>& more) {
  ranges.insert(ranges.end(), more.begin(), more.end());
}

}  // namespace

const std::vector<CharRange>& ascii_word_ranges() {
  static const std::vector<CharRange> ranges{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
  return ranges;
}

CharClass CharClass::dot() {
  CharClass result({{'\n', '\n'}});
  append_ranges(result.ecma_, {{'\r', '\r'}, {0x2028, 0x2029}});
  result.negate();
  return result;
}

CharClass CharClass::shorthand(char letter, bool both_readings) {
  if (letter == 's') {
    CharClass spaces({std::begin(shared_spaces), std::end(shared_spaces)});
    append_ranges(spaces.ecma_, {{0xFEFF, 0xFEFF}});
    append_ranges(spaces.python_, {{0x1C, 0x1F}, {0x85, 0x85}});
    return spaces;
  }
  if (letter == 'w') {
    static const std::vector<CharRange> others =
        normalize_ranges({std::begin(ascii_and_symbols), std::end(ascii_and_symbols)}, true);
    CharClass words(ascii_word_ranges());
    append_ranges(words.python_, others);
    return words;
  }
  CharClass digits({{'0', '9'}});
  if (both_readings) {
    static const std::vector<CharRange> others = category_ranges({"Nd"});
    append_ranges(digits.python_, others);
  }
  return digits;
}

std::optional<CharClass> CharClass::property(std::string_view name) {
  if (name == "Any") return CharClass({{0, last_character}});
  if (name == "ASCII") return CharClass({{0, 0x7F}});
  if (name == "Assigned") return CharClass(normalize_ranges(category_ranges({"Cn"}), true));
  for (const std::string_view prefix : {"General_Category=", "gc="}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  for (const auto& [code, long_name] : category_names) {
    if (name != code && name != long_name) continue;
    return CharClass(code == "LC" ? category_ranges({"Lu", "Ll", "Lt"}) : category_ranges({code}));
  }
  return std::nullopt;
}

std::optional<CharClass> CharClass::posix(std::string_view name) {
  for (const auto& [known, bounds] : posix_classes) {
    if (name != known) continue;
    std::vector<CharRange> ranges;
    for (std::size_t index = 0; index < bounds.size(); index += 2) {
      ranges.push_back({char32_t(bounds[index]), char32_t(bounds[index + 1])});
    }
    return CharClass(std::move(ranges));
  }
  return std::nullopt;
}

void CharClass::add(const CharClass& other) {
  append_ranges(ecma_, other.ecma_);
  append_ranges(python_, other.python_);
}

void CharClass::add_other_cases() {
  ecma_ = with_other_cases(std::move(ecma_), false);
  python_ = with_other_cases(std::move(python_), true);
}

void CharClass::negate() {
  ecma_ = normalize_ranges(std::move(ecma_), true);
  python_ = normalize_ranges(std::move(python_), true);
}

std::vector<CharRange> CharClass::in_both_readings() const {
  std::vector<CharRange> outside = normalize_ranges(ecma_, true);
  append_ranges(outside, normalize_ranges(python_, true));
  return normalize_ranges(std::move(outside), true);
}

std::vector<CharRange> CharClass::in_either_reading() const {
  std::vector<CharRange> ranges = ecma_;
  append_ranges(ranges, python_);
  return normalize_ranges(std::move(ranges), false);
}

}  // namespace troupe::grammar
