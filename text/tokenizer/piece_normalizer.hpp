#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/added_tokens.hpp"
#include "text/tokenizer/prefix_space.hpp"

namespace troupe::tokenizer {

/// SentencePiece's table of replacements, such as NFKC's, in the form that it has in a file.
class CharacterMap {
 public:
  struct Step {
    std::string_view result;
    std::size_t consumed = 0;
  };

  CharacterMap() = default;
  /// Throws json::Error for a damaged table.
  explicit CharacterMap(std::string_view blob);

  bool empty() const { return units_.empty(); }

  /// The longest rule that starts `text`, or else its first character unchanged.
  Step first_step(std::string_view text) const;

 private:
  std::vector<std::uint32_t> units_;  // A double-array trie, whose values are places in `results_`.
  std::string results_;               // Each ends with a zero byte.
};

/// SentencePiece's own normalizer, which leaves "▁" for each space.
struct PieceNormalizer {
  PrefixSpace prefix = PrefixSpace::always;
  bool squeeze_spaces = false;  // Drops them at both ends, and keeps one of each run.
  CharacterMap map;
  AddedTokenFinder unmapped;  // The map leaves these alone.

  std::string apply(std::string_view text, Place place) const;
};

}  // namespace troupe::tokenizer
