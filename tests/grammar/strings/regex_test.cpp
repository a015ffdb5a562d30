#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <catch2/catch.hpp>

#include "tests/grammar/strings/samples.hpp"
#include "text/grammar/strings/regex.hpp"

namespace troupe::grammar::samples {
namespace {

class PcreRegex {
 public:
  explicit PcreRegex(const std::string& regex) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    // Its short cuts have been wrong about lookaheads.
    constexpr auto options = PCRE2_UTF | PCRE2_NO_START_OPTIMIZE | PCRE2_NO_AUTO_POSSESS;
    code_.reset(pcre2_compile(bytes(regex), regex.size(), options, &error, &offset, nullptr));
    REQUIRE(code_ != nullptr);
  }

  bool operator()(const std::string& text) const {
    const int result =
        pcre2_match(code_.get(), bytes(text), text.size(), 0, 0, data_.get(), nullptr);
    if (result < PCRE2_ERROR_NOMATCH) FAIL("PCRE2 gave error " << result);
    return result >= 0;
  }

 private:
  static PCRE2_SPTR bytes(const std::string& text) {
    return reinterpret_cast<PCRE2_SPTR>(text.data());
  }

  std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> code_{nullptr, pcre2_code_free};
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data_{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
};

std::string random_regex(std::mt19937& random, int depth) {
  static const std::vector<std::string> atoms{"a",    "b",    "-",   "→",   ".",
                                              "[ab]", "[^a]", "\\w", "\\W", "A"};
  static const std::vector<std::string> assertions{"^", "$", "\\b", "\\B", "|", "|"};
  static const std::vector<std::string> groups{"(", "(?:", "(?i:", "(?=", "(?!"};
  static const std::vector<std::string> quantifiers{"",  "",   "",    "",      "*",   "+",
                                                    "?", "*?", "{2}", "{0,2}", "{2,}"};
  const auto pick = [&](const auto& list) { return list[below(random, list.size())]; };
  std::string regex;
  for (std::uint32_t terms = below(random, 5); terms > 0; --terms) {
    const std::uint32_t kind = below(random, depth > 0 ? 6 : 4);
    regex += pick(kind == 0 ? assertions : kind < 4 ? atoms : groups);
    if (kind >= 4) regex += random_regex(random, depth - 1) + ")";
    if (kind != 0) regex += pick(quantifiers);
  }
  return regex;
}

void require_like_pcre(const std::string& regex, const std::vector<std::string>& texts) {
  CAPTURE(regex);
  CompileBudget budget;
  const StringSet anywhere = match_anywhere(regex, budget);
  const AutomatonPtr whole = match_whole(regex, budget);
  const auto found = [&](const std::string& text) { return anywhere.holds(text); };
  const auto matches = [&](const std::string& text) { return whole->matches(text); };
  REQUIRE(disagreements(texts, found, PcreRegex(regex)) == no_texts);
  REQUIRE(disagreements(texts, matches, PcreRegex("\\A(?:" + regex + ")\\z")) == no_texts);
}

bool pattern_holds(std::string_view regex, std::string_view text) {
  CompileBudget budget;
  return match_anywhere(regex, budget).holds(text);
}

std::string regex_refusal(std::string_view regex) {
  CompileBudget budget(nullptr, 200'000);
  try {
    match_anywhere(regex, budget);
  } catch (const Refusal& refusal) {
    return refusal.what();
  }
  return "";
}

TEST_CASE("random regexes match what PCRE2 matches") {
  std::mt19937 random(5);
  const auto texts = all_texts({"a", "b", "-", "→"}, 4);
  for (int round = 0; round < 500; ++round) require_like_pcre(random_regex(random, 2), texts);
}

TEST_CASE("anchors and lookaheads may stand anywhere") {
  const auto texts = all_texts({"a", "b", "1"}, 6);
  for (const char* regex :
       {"^$|^a+$", "(^a|b$)", "^((?!aba).)*$", "^(?=.*\\d)(?=.*a)(?!.*bb).{3,5}$",
        "^(a(?=b(?!1))|b|1)+$", "a^b", "^(?=.{2,4}$)a+1", "^(?=[ab]{2,}$)(?!.{3}$).{0,5}$",
        "^(?=.{2}|$)", "^a(?=.{2}$)", "^[ab]{2,4}$", "^(.){3}$"}) {
    require_like_pcre(regex, texts);
  }
}

TEST_CASE("classes and escapes match what PCRE2 matches") {
  std::vector<std::string> texts{"é", "É",  "ω",      "Ω",          "温",        "٣",
                                 "€", "😀", "\u2003", "\U000F0001", "\U00050000"};
  for (int code = 0; code < 128; ++code) texts.emplace_back(1, static_cast<char>(code));
  for (const char* regex : {R"(\p{L})",
                            R"(\pN)",
                            R"(\P{Lu})",
                            R"([^\p{Ll}\p{Sc}])",
                            R"(\p{Zs})",
                            R"(\p{Co})",
                            R"(\p{Cn})",
                            R"(\p{Any})",
                            "[[:punct:][:upper:]]",
                            "[^[:alnum:][:cntrl:]]",
                            "[[:space:][:xdigit:]]",
                            "[[:a]",
                            "[a-]",
                            "[--0]",
                            R"([\]\\\-])",
                            R"([\b\t\f\r\n\a])",
                            R"(\x41|\x{1F600}|\cJ|\0|\043)",
                            R"([\d\D])",
                            R"([\s\S])",
                            R"([\w\W])",
                            R"([^\W_])",
                            "(?s).",
                            "(?i)[c-fé]",
                            "(?i)[^ω]",
                            "(?i)a|(?-i:b)",
                            "{|}|]",
                            R"(\/|\.|\_)"}) {
    require_like_pcre(regex, texts);
  }
}

TEST_CASE("regexes take the spellings of ECMA-262, Python and Rust") {
  CHECK(pattern_holds(R"(^\uD83D\uDE00{2}\u{1F600}\U0001F600\u00e9$)", "😀😀😀😀é"));
  CHECK(pattern_holds(R"(^[\uD83D\uDE00-\uD83D\uDE4F]$)", "😎"));
  CHECK(pattern_holds(R"(\A(?P<x>a)(?<y>b)c{,2}\Z)", "abcc"));
  CHECK(!pattern_holds(R"(\Ac{,2}\z)", "ccc"));
  CHECK(pattern_holds("^a{b}{,}{1$", "a{b}{,}{1"));
  CHECK(pattern_holds(R"(^[\w-.]+[+-\d]+$)", "a-.b+-1"));
  CHECK(!pattern_holds(R"([+-\d])", ","));
  CHECK(pattern_holds(R"(^\p{Letter}\p{gc=Nd}\p{Cased_Letter}$)", "温٣É"));
  CHECK(pattern_holds("^[^]$", "\n"));
  CHECK(!pattern_holds("[]", "]"));
}

TEST_CASE("a text that only one of ECMA-262 and Python matches is in doubt") {
  for (const auto& [regex, text] :
       std::vector<std::pair<std::string, std::string>>{{R"(\d)", "٣"},
                                                        {R"(\D)", "٣"},
                                                        {R"([^\d])", "٣"},
                                                        {R"(\w)", "é"},
                                                        {R"(\W)", "é"},
                                                        {R"(\s)", "\x1C"},
                                                        {R"(\S)", "\u0085"},
                                                        {R"([\w\s])", "\uFEFF"},
                                                        {R"(\S)", "\uFEFF"},
                                                        {".", "\r"},
                                                        {".", "\u2028"},
                                                        {"a$", "a\n"},
                                                        {R"(^(?!\w))", "é"},
                                                        {"^(?!a$)", "a\n"},
                                                        {"(?i)k", "\u212A"},
                                                        {"(?i)[^k]", "\u212A"}}) {
    CAPTURE(regex, text);
    CompileBudget budget;
    CHECK(!match_anywhere(regex, budget).holds(text));
    CHECK(may_match_anywhere(regex, budget).holds(text));
    CHECK(!may_match_anywhere(regex, budget).holds(regex.starts_with("^") ? "a" : ""));
  }
}

TEST_CASE("a non-word character is never a letter or a number") {
  CompileBudget budget;
  CHECK(match_whole(R"((?=\W)[\p{L}\p{N}])", budget)->empty());
  CHECK(pattern_holds(R"(^\W+$)", " !£§–€™→。😀"));
}

TEST_CASE("a pattern keeps the repeats that span the text as counters") {
  CompileBudget budget(nullptr, 100'000);
  CHECK(match_anywhere(R"(^(?=.*[a-z])(?=.*\d)(?=.*[\W_]).{8,640}$)", budget).lengths() ==
        Counts{8, 640});
  CHECK(match_anywhere(R"(^(?=.{1,253}$)([a-z]+\.)+$)", budget).lengths() == Counts{1, 253});
  CHECK(match_anywhere("^[a-z]+$", budget).lengths() == Counts{});
}

TEST_CASE("a regex is refused with the construct and its offset") {
  for (const auto& [regex, fault] : std::vector<std::pair<std::string, std::string>>{
           {R"((é)\1)", "a backreference at offset 3"},
           {R"((?<a>b)\k<a>)", "a backreference at offset 7"},
           {"(?P=a)", "a backreference at offset 0"},
           {"a(?<=a)", "a lookbehind at offset 1"},
           {"(?<!a)", "a lookbehind at offset 0"},
           {"(?>a)", "an atomic group at offset 0"},
           {"a++", "a possessive quantifier at offset 1"},
           {"(?m)a", "the flag 'm' at offset 2"},
           {"(?#a)", "an unknown kind of group at offset 0"},
           {"(?<a", "a malformed group name at offset 0"},
           {R"(\p{Greek})", "the Unicode property 'Greek' at offset 0"},
           {R"(\h)", R"(the escape '\h' at offset 0)"},
           {R"(\u12)", "a malformed escape at offset 0"},
           {R"(\x{110000})", "a malformed escape at offset 0"},
           {"a\\", "with nothing after it at offset 1"},
           {"a(b", "'(' that is not closed at offset 1"},
           {"a[b", "'[' that is not closed at offset 1"},
           {"a)", "')' that closes nothing at offset 1"},
           {"a**", "nothing to repeat at offset 2"},
           {"a{3,2}", "above its maximum at offset 1"},
           {"[b-a]", "runs backwards at offset 1"},
           {std::string(5000, '('), "nested more than 100 deep at offset 100"},
           {"((a{1000}){1000}){1000}", "too complex"},
           {"(){99999999999}", "too complex"},
           {"(?!.*a.{30}$)", "too complex"}}) {
    CHECK_THAT(regex_refusal(regex), Catch::Contains(fault));
  }
  CHECK(regex_refusal(std::string(100, '(') + std::string(100, ')')).empty());
}

TEST_CASE("a garbled regex is compiled or refused in words") {
  std::mt19937 random(6);
  const std::vector<std::string> pieces{
      "\\", "\\", "(", "(?", ")", "[", "[:", "]", "{", "}", "^", "$", "|", "*", "?",    "-",
      ",",  ":",  "<", "!",  "=", "p", "u",  "x", "c", "i", "w", "0", "2", "é", "\xFF", "\\uD83D"};
  int compiled = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string regex;
    for (auto count = below(random, 8); count > 0; --count)
      regex += pieces[below(random, pieces.size())];
    const std::string refusal = regex_refusal(regex);
    if (!refusal.empty() && refusal.find(" at offset ") == refusal.npos)
      FAIL(regex << ": " << refusal);
    compiled += refusal.empty() ? 1 : 0;
  }
  CHECK(compiled > 1000);
  CHECK(compiled < 4000);
}

}  // namespace
}  // namespace troupe::grammar::samples
