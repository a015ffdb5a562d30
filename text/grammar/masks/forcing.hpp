#pragma once

#include <vector>

#include "text/grammar/masks/cursor.hpp"

namespace troupe::grammar {

inline constexpr std::size_t max_forced_bytes = 1024;  // At a time.

/// The tokens that must come next. See `Matcher::forced_tokens`.
std::vector<TokenId> find_forced_tokens(Cursor cursor, Parser& parser,
                                        const Vocabulary& vocabulary);

}  // namespace troupe::grammar
