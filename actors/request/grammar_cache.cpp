#include "actors/request/grammar_cache.hpp"

namespace troupe {

GrammarLease GrammarCache::find(std::string_view key) {
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  by_use_.splice(by_use_.end(), by_use_, found->second);
  return *found->second;
}

// Only this thread can take a lease that nobody holds, so a count of one cannot rise meanwhile.
GrammarLease GrammarCache::insert(CachedGrammar grammar) {
  std::size_t idle_count = 0;
  std::size_t held_bytes = 0;
  for (const GrammarLease& entry : by_use_) {
    if (entry.use_count() == 1) {
      ++idle_count;
    } else {
      held_bytes += entry->bytes();
    }
  }
  if (held_bytes + grammar.bytes() > max_bytes_) return nullptr;

  bytes_ += grammar.bytes();
  for (auto entry = by_use_.begin();
       entry != by_use_.end() && (bytes_ > max_bytes_ || idle_count >= max_idle_grammars);) {
    if (entry->use_count() > 1) {
      ++entry;
      continue;
    }
    bytes_ -= (*entry)->bytes();
    idle_count -= idle_count > 0;
    by_key_.erase((*entry)->key);
    entry = by_use_.erase(entry);
  }
  by_use_.push_back(std::make_shared<const CachedGrammar>(std::move(grammar)));
  by_key_.emplace(by_use_.back()->key, std::prev(by_use_.end()));
  return by_use_.back();
}

}  // namespace troupe
