#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "text/json/value.hpp"
#include "text/token.hpp"
#include "text/tokenizer/piece_normalizer.hpp"
#include "text/tokenizer/prefix_space.hpp"

namespace troupe::tokenizer {

/// A text and the parts of it that a client wrote, sorted.
struct MarkedText {
  std::string text;
  std::vector<ByteRange> client_ranges;
};

class Normalizer {
 public:
  enum class Form { nfc, nfd, nfkc, nfkd, lowercase };

  Normalizer() = default;
  /// From tokenizer.json's `normalizer`.
  explicit Normalizer(const json::Value& config);
  /// It does not follow a client's ranges, so no special token may be `normalized`.
  explicit Normalizer(PieceNormalizer pieces) : pieces_(std::move(pieces)) {}

  /// The ranges follow their text, and grow to cover a change that they touch.
  MarkedText apply(MarkedText marked, Place place) const;

  /// How a `normalized` added token looks in normalized text.
  std::string apply_to_token(std::string content) const;

  PrefixSpace prefix_space() const;

  /// Whether spaces become "▁".
  bool marks_spaces() const;

 private:
  struct Replace {
    std::string from;  // Not empty.
    std::string to;
  };
  struct Prepend {
    std::string text;
  };

  void add(const json::Value& config);

  std::vector<std::variant<Form, Replace, Prepend>> steps_;
  std::optional<PieceNormalizer> pieces_;  // In place of any steps.
};

}  // namespace troupe::tokenizer
