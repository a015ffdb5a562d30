#include <fmt/core.h>

#include "tests/grammar/gbnf/harness.hpp"
#include "text/grammar/gbnf/gbnf.hpp"

namespace troupe::grammar::gbnf_testing {
namespace {

using Texts = std::vector<std::string>;

void check_language(const std::string& text, const Texts& good, const Texts& bad) {
  INFO(text.substr(0, 300));
  const auto grammar = compile_gbnf(text);
  Harness harness;
  for (const std::string& sample : good) {
    INFO(sample.substr(0, 100));
    CHECK(harness.matches(grammar, sample));
  }
  for (const std::string& sample : bad) {
    INFO(sample.substr(0, 100));
    CHECK_FALSE(harness.matches(grammar, sample));
  }
}

std::string times(int count, std::string_view text) {
  std::string result;
  for (; count > 0; --count) result += text;
  return result;
}

bool is_one_terminal(std::string_view text) {
  Grammar grammar;
  CompileBudget budget;
  return !add_gbnf(grammar, text, budget).is_rule;
}

TEST_CASE("GBNF is read as people save it") {
  check_language(
      "\xEF\xBB\xBF# A comment\r\n"
      "root ::=\r\n"
      "    first-word \"#\" # another\r\n"
      "  | (\r\n  Second_2 |\r\n \"c\" )\r\n"
      "    \"!\"\r\n"
      "\r\n"
      "first-word::=\"a\"\r\n"
      "Second_2\r\n  ::= [#b] # to the end",
      {"a#", "b!", "#!", "c!"}, {"", "a", "b", "a#!"});
  check_language("root ::= | \"a\" | () \"b\" \"\"", {"", "a", "b"}, {"ab"});
}

TEST_CASE("GBNF escapes and classes mean characters") {
  check_language(R"(root ::= "\t\n\r\\\"\[\]\'" "\xE9\u6E29\U0001F99C\uD83E\uDD9C")",
                 {"\t\n\r\\\"[]'é温🦜🦜"}, {"\t\n\r\\\"[]'\xE9温🦜🦜"});
  check_language(R"(root ::= "é温\U0001F99C")", {"é温🦜"}, {"é温"});
  check_language(R"(root ::= [-a-c\]ぁ-ゟ^] [x-] [+\-/])", {"-x+", "b--", "]x/", "のx+", "^x+"},
                 {"dx+", "ay+", "ax,", "ノx+"});
  check_language(R"(root ::= [^"\\\x00-\x1F] . [^])", {"🦜\né", "a\"\\"}, {"\"aa", "\naa", "aa"});
}

TEST_CASE("GBNF repeats as often as it says") {
  check_language(R"(root ::= "ab"? "c"* "d"+)", {"d", "abccdd"}, {"ad", "ababd", "c"});
  check_language(R"(root ::= "a"{2} "b"{ 1 , 2 } "c"{2,} "d"{,1} "e"{0})", {"aabcc", "aabbcccd"},
                 {"abcc", "aabbbcc", "aabc", "aabccdd", "aabcce"});
  check_language(R"(root ::= ("a"?){1000000} "b"{0,99999999999})", {"", "aaab"}, {"ba"});
}

TEST_CASE("Large GBNF counts are exact") {
  check_language(R"(root ::= ("a" | "bc"){20001,30003} "!")",
                 {times(20'001, "a") + "!", times(24'576, "a") + "!", times(30'003, "bc") + "!"},
                 {times(20'000, "a") + "!", times(30'004, "a") + "!"});
  check_language(R"(root ::= [ab]{30001,})", {times(30'001, "a"), times(30'500, "b")},
                 {times(30'000, "a")});
}

TEST_CASE("GBNF may recurse on the left, and ambiguously") {
  check_language(R"g(root ::= root "+" root | root "*" atom | atom
                     atom ::= [0-9]+ | "(" root ")")g",
                 {"1", "1+2*3+4", "((10+2))*(3)"}, {"", "1+", "(1", "1)", "()"});
}

TEST_CASE("What cannot finish is never offered") {
  Harness harness;
  Matcher matcher(harness.cache, compile_gbnf(R"(root ::= "a" loop | "b" [] | "c" loop* "d"
                                                 loop ::= "x" loop)"));
  CHECK_FALSE(matcher.accept('a'));
  CHECK_FALSE(matcher.accept('b'));
  REQUIRE(matcher.accept('c'));
  CHECK_FALSE(matcher.accept('x'));
  CHECK(matcher.accept('d'));
}

TEST_CASE("Plain recursion becomes a loop inside one terminal") {
  CHECK(is_one_terminal("root ::= ws \"a\" ws\nws ::= [ \\t] ws | \"\""));
  CHECK(is_one_terminal("root ::= ([ \\t] root)?"));
  CHECK(is_one_terminal("root ::= item (\",\" root)?\nitem ::= item [0-9] | [a-z]"));
  CHECK_FALSE(is_one_terminal("root ::= \"(\" root \")\" | \"\""));
}

TEST_CASE("A faulty grammar is refused with its place") {
  const std::vector<std::pair<std::string, std::string>> faults{
      {"root ::= \"é\"\n  \"温\" item", "line 2, column 7: the rule `item` is not defined"},
      {"root ::= \"a\"\r\nroot ::= \"b\"", "line 2, column 1: the rule `root` is defined twice"},
      {"start ::= \"a\"", "no rule named `root`"},
      {"", "no rule named `root`"},
      {"a ::= root\nroot ::= \"x\" a", "line 2, column 1: `root` can never finish"},
      {"root ::= [\\uD800-\\uDFFF]", "can never finish"},
      {"start: \"a\" NAME\n%import common.CNAME", "line 1, column 1: expected a rule in GBNF"},
      {"\n?start: sum", "line 2, column 1: expected a rule in GBNF"},
      {"root ::= <|im_end|>", "column 10: token references"},
      {"root ::= \"a\" (= \"b\")", "column 14: lookahead"},
      {"root ::= 'a'", "column 10: GBNF writes text in double quotes"},
      {"root ::= \"a", "column 10: this string is never closed"},
      {"root ::= [a-", "column 10: this character class is never closed"},
      {"root ::= (\"a\"\nb ::= \"b\"", "line 1, column 10: this `(` is never closed"},
      {"root ::= \"a\")", "column 13: this `)` closes nothing"},
      {"root ::= [z-a]", "column 11: the range `z-a` runs backwards"},
      {"root ::= [\\d]", "column 11: `\\d` is not an escape"},
      {"root ::= \"\\u12\"", "`\\u` needs 4 hexadecimal digits"},
      {"root ::= \"\\U00110000\"", "past U+10FFFF"},
      {"root ::= \"\\uD800\"", "half a surrogate pair"},
      {"root ::= \"\xFF\"", "column 11: this is not valid UTF-8"},
      {"root ::= \"a\"{3,2}", "column 13: the least count is above"},
      {"root ::= \"a\"{99999999999}", "a count must be below"},
      {"root ::= \"a\"{x}", "column 14: expected a count"},
      {"root ::= * \"a\"", "but found `*`"},
      {"root ::= " + times(100'000, "("), "nest deeper than 500"}};
  for (const auto& [text, message] : faults) {
    CHECK_THROWS_WITH(compile_gbnf(text), Catch::Contains(message));
  }
}

TEST_CASE("A grammar cut off anywhere is compiled or refused") {
  const std::string text = "root ::= (\"é\\uD83E\\uDD9C\" | [^\\x00-温] b){1,2} # c\nb ::= .*";
  int refused = 0;
  for (std::size_t size = 0; size <= text.size(); ++size) {
    try {
      compile_gbnf(text.substr(0, size));
    } catch (const Refusal&) {
      ++refused;
      CHECK(size < text.size());
    }
  }
  CHECK(refused > 40);
}

TEST_CASE("Long and deep grammars need no deep stack") {
  const auto chain = [](int length, std::string_view before) {
    std::string text = "root::=0\n";
    for (int link = 0; link < length; ++link) {
      text += fmt::format("{:x}::={}{:x}\n", link, before, link + 1);
    }
    return text + fmt::format("{:x}::=\"b\"", length);
  };
  check_language(chain(50'000, ""), {"b"}, {""});
  check_language(chain(50'000, "\"a\""), {times(50'000, "a") + "b"}, {"ab"});
  check_language("root ::= \"a\"" + times(50'000, "?"), {"", "a"}, {"aa"});
  check_language("root ::= " + times(500, "(\"a\"") + times(500, ")?"), {times(500, "a")},
                 {times(501, "a")});
}

TEST_CASE("Grammars too large for one terminal keep their meaning") {
  std::string doubling = "root ::= r40 \"!\"\nr0 ::= \"a\" | \"b\"\n";
  for (int level = 1; level <= 40; ++level) {
    doubling += fmt::format("r{0} ::= \"a\" r{1} | \"b\" r{1}\n", level, level - 1);
  }
  check_language(doubling, {times(20, "ab") + "a!"}, {times(20, "ab") + "!"});

  check_language(
      "root ::= " + times(2000, "word ") + "\nword ::= gap [a-z]* gap\ngap ::= [ \\t]{0,20}",
      {"a b"}, {"a,"});

  std::string words = "root ::= word (\" \" word)*\nword ::= [0-9]";
  for (int index = 0; index < 10'000; ++index) words += fmt::format(" | \"word{}\"", 7 * index);
  check_language(words, {"word0 5 word69993"}, {"word1", "word0 "});
}

}  // namespace
}  // namespace troupe::grammar::gbnf_testing
