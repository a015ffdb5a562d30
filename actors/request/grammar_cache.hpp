#pragma once

#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

namespace troupe {
namespace grammar {
class Grammar;
}

struct CachedGrammar {
  std::string key;  // Its constraint's `identity`.
  std::shared_ptr<const grammar::Grammar> grammar;
  std::size_t grammar_bytes = 0;

  std::size_t bytes() const { return sizeof(CachedGrammar) + key.capacity() + grammar_bytes; }
};

/// While any thread holds one, its grammar stays in the cache and counts against the limit.
using GrammarLease = std::shared_ptr<const CachedGrammar>;

/// Compiled grammars, of which the least recently used that nobody holds go first.
class GrammarCache {
 public:
  /// However small they are, only so many are kept for later.
  static constexpr std::size_t max_idle_grammars = 1024;

  explicit GrammarCache(std::size_t max_bytes) : max_bytes_(max_bytes) {}

  /// Null when it is not here.
  GrammarLease find(std::string_view key);
  /// The key must be new. Null when the grammars that are held leave no room.
  GrammarLease insert(CachedGrammar grammar);

  std::size_t bytes() const { return bytes_; }
  std::size_t max_bytes() const { return max_bytes_; }

 private:
  std::size_t max_bytes_;
  std::size_t bytes_ = 0;
  std::list<GrammarLease> by_use_;  // The oldest first.
  std::unordered_map<std::string_view, std::list<GrammarLease>::iterator> by_key_;
};

}  // namespace troupe
