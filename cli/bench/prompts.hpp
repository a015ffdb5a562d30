#pragma once

#include <cstdint>
#include <string>

#include "cli/bench/target.hpp"

namespace troupe::bench {

/// How a target counts a prompt of generated words.
struct Ruler {
  double tokens_per_word = 1;
  double extra_tokens = 0;  // Its chat template and special tokens.
};

/// Reads the usage of two one-token requests, which needs no tokenizer route and includes the
/// template. Keeps the defaults for whatever the target does not tell.
Ruler measure_ruler(Connection& connection);

/// Prompts of `tokens` tokens that differ from those of every other `RandomPrompts`, in this
/// process or another. The first `shared_tokens` of each are one of `groups` prefixes.
class RandomPrompts {
 public:
  RandomPrompts(const Ruler& ruler, int tokens, int shared_tokens, int groups);

  std::string at(int index) const;

 private:
  int words_;
  int shared_words_;
  int groups_;
  std::uint64_t seed_;
};

}  // namespace troupe::bench
