#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "text/token.hpp"
#include "text/tokenizer/flat_map.hpp"

namespace troupe::tokenizer {

/// Byte-pair encoding's merges. They work on ids, whatever the first symbols stand for.
class Merges {
 public:
  /// At most `capacity` rules may be added.
  explicit Merges(std::size_t capacity = 0) : rules_(capacity) {}

  /// Earlier rules apply first. A repeated pair takes its last place.
  void add(TokenId left, TokenId right, TokenId merged);

  /// Merges the symbols from `ids[first]` on, in place, in n log n time.
  void apply(std::vector<TokenId>& ids, std::size_t first) const;

 private:
  struct Rule {
    std::uint32_t rank = 0;
    TokenId merged = 0;
  };

  FlatMap<std::uint64_t, Rule> rules_;  // By pair.
  std::uint32_t next_rank_ = 0;
};

}  // namespace troupe::tokenizer
