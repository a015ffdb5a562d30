#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/json/value.hpp"
#include "text/token.hpp"

namespace troupe {

struct EncodeOptions {
  /// Apply the tokenizer's post-processor, which may add BOS. Off for a rendered chat template.
  bool add_special_tokens = true;
  /// A client's text, sorted and disjoint: a `special: true` token that overlaps it stays text.
  std::span<const ByteRange> client_ranges;
  /// The text goes on from other text: it gets no prefix space, and keeps all its own spaces.
  bool is_continuation = false;
};

/// Immutable, and safe to share between threads.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  /// `text` is valid UTF-8. Takes time linear in its length.
  virtual std::vector<TokenId> encode(std::string_view text,
                                      const EncodeOptions& options) const = 0;

  /// The token's own bytes, which may be part of a character; empty for an id that has none.
  virtual std::string_view bytes(TokenId id) const = 0;

  virtual bool is_special(TokenId id) const = 0;

  /// The token whose bytes are exactly these.
  virtual std::optional<TokenId> find(std::string_view bytes) const = 0;

  /// One more than the highest id.
  virtual int size() const = 0;

  /// Whether `encode` puts a space before text that follows this token, or that starts a text.
  virtual bool adds_space_after(std::optional<TokenId> /*id*/) const { return false; }

  /// White space that the model writes before a chat reply's content.
  virtual std::string_view reply_lead() const { return {}; }

  /// Tokens that end a reply, beyond those that a folder's JSON files name.
  virtual std::span<const TokenId> end_tokens() const { return {}; }
};

/// Reads the folder's tokenizer.json, or else tokenizer.model, or else vocab.json and merges.txt.
/// Throws std::runtime_error naming the file and the remedy.
std::shared_ptr<const Tokenizer> load_tokenizer(const std::filesystem::path& folder);

/// `metadata` is an object by GGUF's own keys, and `file` names it in messages. Throws likewise.
std::shared_ptr<const Tokenizer> load_tokenizer_from_gguf(const json::Value& metadata,
                                                          const std::filesystem::path& file);

}  // namespace troupe
