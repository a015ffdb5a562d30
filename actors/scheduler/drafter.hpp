#pragma once

#include <array>
#include <span>
#include <vector>

#include "text/token.hpp"

namespace troupe {

/// How often guesses were right lately, by the kind of match that they came from.
class HitRates {
 public:
  static constexpr int kinds = 18;

  /// What lies more than about `memory` guesses back is forgotten.
  void record(int kind, bool hit, float memory);
  /// `prior` counts as a few guesses.
  double estimate(int kind, double prior) const;

 private:
  std::array<float, kinds> hits_{};
  std::array<float, kinds> tries_{};
};

/// Guesses that a sequence goes on as it did where its last tokens occurred before. It scores its
/// guess at every token that comes, used or not, so it knows how likely the next is to be right.
/// Time is linear in the tokens, and memory at most 64 bytes for each.
class Drafter {
 public:
  /// An earlier place that the output seems to copy.
  struct Match {
    int source = 0;  // The position of the token to guess next; 0 for no match.
    int length = 0;  // Tokens that agree before it.
    /// Not looked up, but taken up again just after the output left a long match: an edit.
    bool resumed = false;
  };

  /// A cache hit brings a whole prompt at once, and every stream waits while it is indexed.
  static constexpr std::size_t most_tokens_per_read = 4096;

  /// Catches up with `tokens`, which may only grow between calls. While behind, it finds no match.
  /// The first `prompt_size` tokens are only indexed.
  void read(std::span<const TokenId> tokens, int prompt_size, HitRates& overall);

  Match best_match(const HitRates& overall) const;
  /// That the guess `ahead` tokens on is right, if those before it are.
  double chance(const Match& match, int ahead, const HitRates& overall) const;
  static TokenId guess(const Match& match, int ahead, std::span<const TokenId> tokens);

 private:
  void follow(Match& match, std::span<const TokenId> tokens, HitRates& overall);
  void look_up(std::span<const TokenId> tokens);
  void resume(std::span<const TokenId> tokens);
  void index(std::span<const TokenId> tokens);
  int& slot(std::span<const TokenId> gram);

  std::vector<int> table_;  // By an n-gram's hash: the position after its last occurrence, or 0.
  std::size_t read_ = 0;
  bool is_behind_ = false;
  Match found_;
  Match resumed_;
  int left_at_ = 0;               // Where the output left its last long match,
  std::size_t resume_until_ = 0;  // and up to which length it may come back.
  HitRates own_;
};

}  // namespace troupe
