#pragma once

#include <span>

#include "text/grammar/masks/parser.hpp"

namespace troupe::grammar {

/// Overwrites `mask` with the tokens that the parser can read from `state`, twins apart.
void write_mask(std::span<std::uint64_t> mask, Parser& parser, ParseState state,
                const Vocabulary& vocabulary, Meter& meter);

/// Whether the parser can read the rest of any token that starts as `node` does.
bool allows_longer_token(const Vocabulary::Node& node, Parser& parser, ParseState state,
                         const Vocabulary& vocabulary);

}  // namespace troupe::grammar
