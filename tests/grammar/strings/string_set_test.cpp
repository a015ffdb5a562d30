#include <catch2/catch.hpp>

#include "tests/grammar/strings/samples.hpp"
#include "text/grammar/strings/regex.hpp"

namespace troupe::grammar::samples {
namespace {

Counts random_lengths(std::mt19937& random, std::uint32_t limit) {
  const std::uint32_t min = below(random, 3) == 0 ? 0 : below(random, limit);
  return {min, below(random, 3) == 0 ? unlimited : min + below(random, 4)};
}

/// Whether each state accepts a text of each length below `count`.
std::vector<std::vector<bool>> lengths_by_brute_force(const Automaton& automaton,
                                                      std::size_t count) {
  std::vector<std::vector<bool>> possible(automaton.size(), std::vector<bool>(count));
  for (std::size_t length = 0; length < count; ++length) {
    for (std::uint32_t state = 0; state < automaton.size(); ++state) {
      possible[state][length] =
          length == 0 ? automaton.accepts(state)
                      : std::ranges::any_of(automaton.edges(state),
                                            [&](const Automaton::Edge& edge) -> bool {
                                              return possible[edge.target][length - 1];
                                            });
    }
  }
  return possible;
}

void require_length_table(const Automaton& automaton, std::uint32_t largest_min,
                          std::mt19937& random) {
  CompileBudget budget;
  const LengthTable table(automaton, {largest_min}, budget);
  const auto possible = lengths_by_brute_force(automaton, largest_min + 2 * automaton.size() + 5);
  for (std::uint32_t state = 0; state < automaton.size(); ++state) {
    const std::vector<bool>& own = possible[state];
    const auto shortest = std::ranges::find(own, true);
    REQUIRE(table.shortest(state) == shortest - own.begin());
    if (table.stretches(state)) REQUIRE(std::find(shortest, own.end(), false) == own.end());
    for (int question = 0; question < 20; ++question) {
      const Counts lengths = random_lengths(random, largest_min + 1);
      const auto end = lengths.max == unlimited ? own.end() : own.begin() + lengths.max + 1;
      if (table.fits(state, lengths) != (std::find(own.begin() + lengths.min, end, true) != end)) {
        FAIL("state " << state << ", lengths " << lengths.min << " to " << lengths.max);
      }
    }
  }
}

TEST_CASE("a length table agrees with brute force") {
  std::mt19937 random(3);
  for (int round = 0; round < 1000; ++round) {
    CAPTURE(round);
    require_length_table(*RandomGraph(random).build(), below(random, 60), random);
  }
  // Some of these tables end before their lengths repeat.
  for (const char* regex : {"(a{7})*|(b{11})*|(c{13})*", "(abcde){0,60}", "a{9}(b{17}|c{19})*"}) {
    for (const std::uint32_t largest_min : {0, 1, 30, 200, 2500}) {
      CAPTURE(regex, largest_min);
      CompileBudget budget;
      require_length_table(*match_whole(regex, budget), largest_min, random);
    }
  }
}

TEST_CASE("large lengths cost no more than small ones") {
  CompileBudget budget(nullptr, 2000);
  const AutomatonPtr triples = match_whole("(abc)+", budget);
  CHECK(StringSet(triples, {2'000'000'000, 2'000'000'000}, budget).empty());
  CHECK(!StringSet(triples, {2'000'000'000, 2'000'000'001}, budget).empty());
  const StringSet letters = match_anywhere("^[a-z]{3,1000000}$", budget);
  CHECK(letters.lengths() == Counts{3, 1'000'000});
  CHECK(letters.length_table()->stretches(0));
}

TEST_CASE("operations on string sets agree with brute force") {
  std::mt19937 random(4);
  const auto texts = all_texts({"a", "b", "c"}, 5);
  for (int round = 0; round < 300; ++round) {
    CAPTURE(round);
    CompileBudget budget;
    const RandomGraph graph(random);
    const RandomGraph other_graph(random);
    const Counts lengths = random_lengths(random, 4);
    const Counts other_lengths{below(random, 3), below(random, 6)};
    const StringSet strings(graph.build(), lengths, budget);
    const auto held = [&](const std::string& text) {
      return lengths.holds(text.size()) && graph.matches(text);
    };
    const auto in_both = [&](const std::string& text) {
      return held(text) && other_lengths.holds(text.size()) && other_graph.matches(text);
    };
    const StringSet both = intersect(strings, {other_graph.build(), other_lengths, budget}, budget);
    REQUIRE(disagreements(
                texts, [&](const auto& text) { return both.holds(text); }, in_both) == no_texts);
    REQUIRE(both.empty() == std::ranges::none_of(texts, in_both));

    const std::vector<StringSet> others = complement(strings, budget);
    REQUIRE(std::ranges::none_of(others, &StringSet::empty));
    const auto holders = [&](const std::string& text) {
      return std::ranges::count_if(others, [&](const StringSet& set) { return set.holds(text); });
    };
    REQUIRE(disagreements(texts, holders, [&](const auto& text) { return held(text) ? 0 : 1; }) ==
            no_texts);

    const StringSet short_ones = intersect(strings, {any_text(), {0, 5}, budget}, budget);
    const auto count = static_cast<std::uint32_t>(std::ranges::count_if(texts, held));
    for (const std::uint32_t limit : {0U, count / 2, count, count + 1, unlimited}) {
      REQUIRE(short_ones.count_up_to(limit, budget) == std::min(count, limit));
    }
  }
}

TEST_CASE("string sets count characters, not bytes or surrogates") {
  CompileBudget budget;
  const StringSet single(any_text(), {1, 1}, budget);
  CHECK(single.holds("😀"));
  CHECK(single.count_up_to(unlimited, budget) == 0x110000 - 0x800);
  CHECK(StringSet().count_up_to(unlimited, budget) == unlimited);
  CHECK(match_anywhere("^a*$", budget).count_up_to(1000, budget) == 1000);
}

}  // namespace
}  // namespace troupe::grammar::samples
