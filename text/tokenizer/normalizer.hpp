#pragma once

#include <string>
#include <vector>

#include "text/json/value.hpp"
#include "text/token.hpp"

namespace troupe::tokenizer {

/// A text and the parts of it that a client wrote, sorted.
struct MarkedText {
  std::string text;
  std::vector<ByteRange> client_ranges;
};

class Normalizer {
 public:
  enum class Form { nfc, nfd, nfkc, nfkd, lowercase };

  /// From the file's `normalizer`.
  explicit Normalizer(const json::Value& config);

  /// The ranges follow their text, and grow to cover a change that they touch.
  MarkedText apply(MarkedText marked) const;

 private:
  void add(const json::Value& config);

  std::vector<Form> forms_;
};

}  // namespace troupe::tokenizer
