#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "text/grammar/constraint.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace troupe::testing {

struct WalkOptions {
  grammar::JsonOptions json;
  std::uint64_t seed = 0;
  int walks = 4;          // For each schema.
  int max_steps = 1000;   // A walk that has not ended by then is unfinished.
  int verify_every = 20;  // One step in so many tries every token, and a tiny cache; 0 for none.
  std::size_t tiny_cache_bytes = 200'000;  // Beyond what an empty cache holds.
};

/// Prints `{"id","error","texts","unfinished","problems":[{"what","after"}],"verified"}` for each
/// case. Its walks depend only on the seed, the schema and the masks. Returns whether there was no
/// problem: a dead end, or a matcher that contradicts itself.
bool walk_cases(const std::shared_ptr<const Tokenizer>& tokenizer, std::string_view cases,
                const WalkOptions& options);

}  // namespace troupe::testing
