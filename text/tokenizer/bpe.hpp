#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "text/token.hpp"
#include "text/tokenizer/flat_map.hpp"

namespace troupe::tokenizer {

/// Byte-pair encoding's merges. They work on ids, whatever the first symbols stand for.
class Merges {
 public:
  /// At most `capacity` rules may be added.
  explicit Merges(std::size_t capacity = 0);

  /// Lower ranks apply first, and within a rank the leftmost pair. A pair keeps its last rule.
  void add(TokenId left, TokenId right, TokenId merged, std::uint32_t rank);

  /// Merges the symbols from `ids[first]` on, in place, in n log n time.
  void apply(std::vector<TokenId>& ids, std::size_t first) const;

 private:
  struct Rule {
    std::uint32_t rank;  // Without defaults: an array of these is made for each word.
    TokenId merged;
  };

  std::size_t filter_place(std::uint64_t pair) const;
  Rule rule_for(TokenId left, TokenId right) const;
  // Both return how many symbols are left.
  std::size_t apply_to_few(std::span<TokenId> symbols) const;
  std::size_t apply_to_many(std::span<TokenId> symbols) const;

  FlatMap<std::uint64_t, Rule> rules_;  // By pair.
  /// By a pair's hash: whether it may have a rule. Most have none, and this fits in the cache.
  std::vector<bool> filter_;
};

}  // namespace troupe::tokenizer
