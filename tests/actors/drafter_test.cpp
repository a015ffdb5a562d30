#include "actors/scheduler/drafter.hpp"

#include <catch2/catch.hpp>
#include <random>

namespace troupe {
namespace {

/// A drafter over text, whose tokens are bytes.
struct Reader {
  explicit Reader(std::string_view prompt) : prompt_size(static_cast<int>(prompt.size())) {
    write(prompt);
  }

  void write(std::string_view text) {
    tokens.insert(tokens.end(), text.begin(), text.end());
    drafter.read(tokens, prompt_size, overall);
  }
  std::string guess(int count) const {
    const Drafter::Match match = drafter.best_match(overall);
    std::string text;
    for (int ahead = 0; ahead < count && match.source > 0; ++ahead) {
      text += static_cast<char>(Drafter::guess(match, ahead, tokens));
    }
    return text;
  }
  double chance() const { return drafter.chance(drafter.best_match(overall), 0, overall); }

  int prompt_size;
  std::vector<TokenId> tokens;
  Drafter drafter;
  HitRates overall;
};

TEST_CASE("the longest match gives the guess, and a match at the end repeats itself") {
  CHECK(Reader("abcdef").guess(3).empty());
  CHECK(Reader("and one two, new two; and one two").guess(5) == ", new");
  CHECK(Reader("xabcab").guess(7) == "cabcabc");
}

TEST_CASE("a copy is taken up again after an edit, not at a later look-alike") {
  Reader reader("ABCDEFGHIJx-0123456789x+abcdef y+ghijk y+lmnop;");
  reader.write("ABCDEFGHIJy-0123456789y");
  CHECK(reader.guess(4) == "+abc");
  reader.write("+");
  CHECK(reader.guess(4) == "abcd");
}

TEST_CASE("chances follow what came of earlier guesses") {
  std::mt19937 random(1);
  Reader noise("ab");
  for (int count = 0; count < 3000; ++count) noise.write(std::string(1, "abcd"[random() % 4]));
  CHECK(noise.chance() == Approx(0.25).margin(0.15));
  Reader loop("abcdefg");
  for (int count = 0; count < 30; ++count) loop.write("abcdefg");
  CHECK(loop.chance() > 0.98);
}

TEST_CASE("a long prompt is indexed over several reads, with no guess until the last") {
  Reader reader("A first line. " + std::string(2 * Drafter::most_tokens_per_read, '-') + "A fir");
  CHECK(reader.guess(1).empty());
  reader.write("s");
  CHECK(reader.guess(1).empty());
  reader.write("t");
  CHECK(reader.guess(6) == " line.");
}

TEST_CASE("the start of a long text is still found after its index has grown") {
  std::mt19937 random(2);
  Reader reader("A first line. ");
  for (int count = 0; count < 5000; ++count) reader.write(std::string(1, "0123"[random() % 4]));
  reader.write("A first");
  CHECK(reader.guess(6) == " line.");
}

}  // namespace
}  // namespace troupe
