#include <catch2/catch.hpp>

#include "tests/grammar/strings/samples.hpp"
#include "text/grammar/strings/regex.hpp"
#include "text/grammar/strings/simplify.hpp"

namespace troupe::grammar::samples {
namespace {

template <typename Expected>
void require_automaton(const AutomatonPtr& automaton, const std::vector<std::string>& texts,
                       Expected expected) {
  const auto actual = [&](const std::string& text) { return automaton->matches(text); };
  REQUIRE(disagreements(texts, actual, expected) == no_texts);
  CompileBudget budget;
  const LengthTable table(*automaton, {}, budget);
  bool well_formed = true;
  for (std::uint32_t state = 0; state < automaton->size(); ++state) {
    well_formed &= table.shortest(state) < automaton->size();
    char32_t previous = 0;
    for (const Automaton::Edge& edge : automaton->edges(state)) {
      well_formed &= edge.first >= previous && (edge.last < 0xD800 || edge.first > 0xDFFF);
      previous = edge.first;
    }
  }
  REQUIRE(well_formed);
}

TEST_CASE("operations on automata agree with brute force") {
  std::mt19937 random(1);
  const auto texts = all_texts({"a", "b", "c", "d"}, 4);
  for (int round = 0; round < 300; ++round) {
    CAPTURE(round);
    CompileBudget budget;
    const RandomGraph left(random);
    const RandomGraph right(random);
    const auto in_left = [&](const std::string& text) { return left.matches(text); };
    require_automaton(left.build(), texts, in_left);
    require_automaton(merge_states(left.build(), budget), texts, in_left);
    require_automaton(simplify(left.build(), budget), texts, in_left);
    const AutomatonPtr others = complement(left.build(), budget);
    require_automaton(others, texts, [&](const auto& text) { return !left.matches(text); });
    require_automaton(intersect(left.build(), right.build(), budget), texts,
                      [&](const auto& text) { return left.matches(text) && right.matches(text); });
    REQUIRE(intersect(left.build(), others, budget)->empty());
    // There is only one minimal deterministic automaton.
    REQUIRE(*complement(others, budget) == *simplify(left.build(), budget));
  }
}

TEST_CASE("automata for lists of texts agree with brute force") {
  std::mt19937 random(2);
  const auto texts = all_texts({std::string(1, '\0'), "é", "ê", "\U0010FFFF"}, 4);
  for (int round = 0; round < 200; ++round) {
    std::vector<std::string> list(below(random, 7));
    for (std::string& text : list) text = texts[below(random, 85)];
    CAPTURE(list);
    CompileBudget budget;
    const auto listed = [&](const std::string& text) { return std::ranges::count(list, text) > 0; };
    require_automaton(one_of_texts(list), texts, listed);
    require_automaton(none_of_texts(list), texts, [&](const auto& text) { return !listed(text); });
    require_automaton(text_without(list, budget), texts, [&](const std::string& text) {
      return std::ranges::none_of(list,
                                  [&](const auto& part) { return text.find(part) != text.npos; });
    });
  }
}

TEST_CASE("an automaton of surrogates alone is empty") {
  Automaton::Builder builder;
  const std::uint32_t start = builder.add_state(false);
  builder.add_edge(start, {0xD800, 0xDFFF, builder.add_state(true)});
  CHECK(builder.finish()->empty());
}

TEST_CASE("automata stay small") {
  CompileBudget budget;
  CHECK(match_whole("[a-z]+", budget)->size() == 2);
  CHECK(match_anywhere("abc", budget).automaton()->size() == 4);
  CHECK(match_anywhere("a*", budget).automaton() == any_text());
  CHECK(match_whole("x{0,20000}", budget)->edge_count() == 20000);
  CHECK(match_whole("(a|b)*abb", budget)->hash() == match_whole("[ab]*ab{2}", budget)->hash());
  // Its deterministic form has two million states.
  CHECK(match_whole("[ab]*a[ab]{20}", budget)->size() == 22);
}

TEST_CASE("work on automata stops at the budget, and on cancel") {
  CompileBudget budget;
  const AutomatonPtr wide = match_whole("[ab]*a[ab]{30}", budget);
  CompileBudget small(nullptr, 100'000);
  CHECK_THROWS_AS(complement(wide, small), Refusal);
  const std::atomic<bool> cancelled = true;
  CompileBudget stopped(&cancelled);
  CHECK_THROWS_AS(complement(wide, stopped), Cancelled);
}

}  // namespace
}  // namespace troupe::grammar::samples
