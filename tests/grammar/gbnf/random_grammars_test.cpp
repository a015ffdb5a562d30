#include <fmt/core.h>

#include <bitset>
#include <random>

#include "tests/grammar/gbnf/harness.hpp"

namespace troupe::grammar::gbnf_testing {
namespace {

/// A text over a and b is its bits behind a leading 1.
constexpr int longest = 6;
constexpr unsigned empty_code = 1;
constexpr unsigned code_count = 2 << longest;
using Codes = std::bitset<code_count>;

unsigned extended(unsigned code, std::string_view text) {
  for (const char letter : text) code = 2 * code + (letter == 'b' ? 1 : 0);
  return code;
}

Codes concatenated(const Codes& left, const Codes& right) {
  Codes result;
  for (unsigned head = 1; head < code_count; ++head) {
    if (!left[head]) continue;
    for (unsigned length = 0; head << length < code_count; ++length) {
      for (unsigned tail = 0; tail < 1U << length; ++tail) {
        if (right[1U << length | tail]) result.set(head << length | tail);
      }
    }
  }
  return result;
}

/// A language's short texts, and the short starts of all its texts.
struct Language {
  Codes texts;
  Codes starts;

  static Language of(std::string_view text) {
    Language language;
    language.texts.set(extended(empty_code, text));
    for (unsigned code = extended(empty_code, text); code > 0; code /= 2) language.starts.set(code);
    return language;
  }
  Language operator|(const Language& other) const {
    return {texts | other.texts, starts | other.starts};
  }
  Language operator+(const Language& next) const {
    if (next.starts.none()) return {};
    return {concatenated(texts, next.texts), starts | concatenated(texts, next.starts)};
  }
  bool operator==(const Language&) const = default;
};

struct Term {
  enum class Kind { text, either_letter, nothing, rule, sequence, choice, repeat };

  Kind kind = Kind::text;
  std::string text;
  unsigned rule = 0;
  unsigned least = 0;
  unsigned most = 0;  // Past `longest`, any count behaves alike.
  std::vector<Term> parts;

  static Term draw(std::mt19937& random, unsigned rules, int depth) {
    const unsigned roll = depth == 0   ? random() % 22
                          : depth == 3 ? 22 + random() % 20
                                       : random() % 42;
    if (roll < 9) return {.text = std::array{"a", "b", "a", "b", "ab", "bb", ""}[random() % 7]};
    if (roll < 11) return {.kind = random() % 4 == 0 ? Kind::nothing : Kind::either_letter};
    if (roll < 22) return {.kind = Kind::rule, .rule = static_cast<unsigned>(random() % rules)};
    Term term{.kind = roll < 30 ? Kind::sequence : roll < 38 ? Kind::choice : Kind::repeat};
    term.least = std::array{0, 0, 0, 1, 2}[random() % 5];
    term.most = term.least + std::array{0, 1, 1, 2, 1'000'000, 2'147'483'647}[random() % 6];
    for (auto left = term.kind == Kind::repeat ? 1 : 2 + random() % 2; left > 0; --left) {
      term.parts.push_back(draw(random, rules, depth - 1));
    }
    return term;
  }

  std::string written() const {
    if (kind == Kind::text) return '"' + text + '"';
    if (kind == Kind::either_letter) return "[ab]";
    if (kind == Kind::nothing) return "[]";
    if (kind == Kind::rule) return fmt::format("r{}", rule);
    if (kind == Kind::repeat) return fmt::format("{}{{{},{}}}", parts[0].written(), least, most);
    std::string group;
    for (const Term& part : parts) {
      group += (group.empty() ? "(" : kind == Kind::choice ? " | " : " ") + part.written();
    }
    return group + ")";
  }

  Language language(const std::vector<Language>& rules) const {
    if (kind == Kind::text) return Language::of(text);
    if (kind == Kind::either_letter) return Language::of("a") | Language::of("b");
    if (kind == Kind::rule) return rules[rule];
    Language all;
    Language run = Language::of("");
    if (kind == Kind::repeat) {
      const Language body = parts[0].language(rules);
      for (unsigned count = 0; count <= std::min<unsigned>(most, longest); ++count) {
        if (count >= least) all = all | run;
        run = run + body;
      }
      return all;
    }
    for (const Term& part : parts) {
      if (kind == Kind::choice) all = all | part.language(rules);
      if (kind == Kind::sequence) run = run + part.language(rules);
    }
    return kind == Kind::sequence ? run : all;
  }
};

/// The least solution, by repeating until nothing grows.
Language language_of_first(const std::vector<Term>& bodies) {
  std::vector<Language> rules(bodies.size());
  for (std::vector<Language> before; before != rules;) {
    before = rules;
    for (std::size_t rule = 0; rule < rules.size(); ++rule)
      rules[rule] = bodies[rule].language(rules);
  }
  return rules.front();
}

void check_from(const std::string& text, Matcher& matcher, Harness& harness,
                const Language& language) {
  const unsigned code = extended(empty_code, text);
  if (matcher.can_end() != language.texts[code]) FAIL("can_end is wrong after '" << text << "'");
  if (text.size() == longest) return;
  std::vector<std::uint64_t> mask(harness.cache.mask_words());
  std::int64_t budget = 1'000'000'000;
  if (matcher.fill_mask(mask, budget) != MaskStatus::ready) FAIL("no mask after '" << text << "'");
  for (TokenId token = 'a'; token < harness.tokenizer->size();
       token = token == 'b' ? 256 : token + 1) {
    const std::string longer = text + std::string(harness.tokenizer->bytes(token));
    if (longer.size() > longest) continue;
    const bool allowed = language.starts[extended(empty_code, longer)];
    if ((mask[token / 64] >> token % 64 & 1) != allowed || matcher.accept(token) != allowed) {
      FAIL("wrong about '" << longer << "' after '" << text << "'");
    }
    if (!allowed) continue;
    if (token < 256) check_from(longer, matcher, harness, language);
    matcher.roll_back(1);
  }
}

TEST_CASE("Random grammars allow just what brute force derives") {
  std::mt19937 random(5);
  Harness harness;
  int finishing = 0;
  constexpr int rounds = 1000;
  for (int round = 0; round < rounds; ++round) {
    const unsigned rule_count = 1 + random() % 4;
    std::vector<Term> bodies;
    std::string text = "root ::= r0\n";
    for (unsigned rule = 0; rule < rule_count; ++rule) {
      bodies.push_back(Term::draw(random, rule_count, 3));
      text += fmt::format("r{} ::= {}\n", rule, bodies.back().written());
    }
    INFO(text);
    const Language language = language_of_first(bodies);
    if (language.starts.none()) {
      CHECK_THROWS_WITH(compile_gbnf(text), Catch::Contains("can never finish"));
      continue;
    }
    ++finishing;
    Matcher matcher(harness.cache, compile_gbnf(text));
    check_from("", matcher, harness, language);
  }
  CHECK(finishing > rounds / 2);
}

}  // namespace
}  // namespace troupe::grammar::gbnf_testing
