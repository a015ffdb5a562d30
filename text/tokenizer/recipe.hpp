#pragma once

#include <fmt/core.h>

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "text/tokenizer/added_tokens.hpp"
#include "text/tokenizer/bpe_model.hpp"
#include "text/tokenizer/fields.hpp"
#include "text/tokenizer/normalizer.hpp"
#include "text/tokenizer/post_processor.hpp"
#include "text/tokenizer/pre_tokenizer.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace troupe::tokenizer {

/// What every kind of file is read into. It points into the file's contents.
struct Recipe {
  BpeSource model;
  std::vector<AddedToken> added;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  Frame frame;
  std::vector<TokenId> end_tokens;
  std::optional<std::string> reply_lead;  // By default, the prefix space if there is one.

  /// Adds tokens in place of those that have their ids.
  void overrule(std::vector<AddedToken> tokens);

  /// The added token with this content, or null.
  const AddedToken* find_added(std::string_view content) const;
};

/// Throws json::Error or Unsupported.
std::shared_ptr<const Tokenizer> make_tokenizer(Recipe recipe);

/// Returns `read()`, and turns its complaints into a message with the file's name and the remedy.
template <class Read>
auto reading(std::string_view file, Read read) {
  try {
    return read();
  } catch (const Unsupported& error) {
    throw std::runtime_error(fmt::format(
        "{}: {} is not supported; use a model with one of the BPE tokenizers in docs/tokens.md",
        file, error.what()));
  } catch (const json::Error& error) {
    throw std::runtime_error(
        fmt::format("{} is damaged ({}); delete it and download it again", file, error.what()));
  }
}

}  // namespace troupe::tokenizer
