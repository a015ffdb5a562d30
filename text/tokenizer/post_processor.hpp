#pragma once

#include <vector>

#include "text/json/value.hpp"
#include "text/token.hpp"

namespace troupe::tokenizer {

/// The tokens that go around a text when special tokens are to be added.
struct Frame {
  std::vector<TokenId> before;
  std::vector<TokenId> after;
};

/// From the file's `post_processor`.
Frame read_post_processor(const json::Value& config);

}  // namespace troupe::tokenizer
