#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "text/token.hpp"
#include "text/tokenizer/flat_map.hpp"

namespace troupe::tokenizer {

/// A word of 1 to 15 bytes in two numbers, which differ for different words.
class ShortWord {
 public:
  static bool fits(std::string_view word) { return !word.empty() && word.size() < 16; }

  ShortWord() = default;

  // Reads that overlap cover every size without a loop.
  explicit ShortWord(std::string_view word) : high_(std::uint64_t{word.size()} << 56) {
    const std::size_t size = word.size();
    if (size >= 8) {
      low_ = read<std::uint64_t>(word, 0);
      high_ |= read<std::uint64_t>(word, size - 8) >> 8;
    } else if (size >= 4) {
      low_ = read<std::uint32_t>(word, 0) | read<std::uint32_t>(word, size - 4) << 32;
    } else {
      low_ = read<std::uint8_t>(word, 0) | read<std::uint8_t>(word, size / 2) << 8 |
             read<std::uint8_t>(word, size - 1) << 16;
    }
  }

  bool operator==(const ShortWord&) const = default;

  struct Hash {
    std::uint64_t operator()(ShortWord word) const { return word.low_ + word.high_ * 0x9E3779B1; }
  };

 private:
  template <class Unsigned>
  static std::uint64_t read(std::string_view word, std::size_t at) {
    Unsigned value = 0;
    std::memcpy(&value, word.data() + at, sizeof value);
    return value;
  }

  std::uint64_t low_ = 0;
  std::uint64_t high_ = 0;
};

/// Tokens by their text. Most words are short and lie in the table itself, so that a look-up misses
/// the cache once at most. The text of the others must outlive the index.
class WordIndex {
 public:
  WordIndex() = default;
  WordIndex(std::size_t short_words, std::size_t other_words)
      : short_(short_words), others_(other_words) {}

  void set(std::string_view word, TokenId id) {
    if (ShortWord::fits(word)) {
      short_.set(ShortWord(word), id);
    } else {
      others_.set(word, id);
    }
  }

  /// Null when the word is absent.
  const TokenId* find(std::string_view word) const {
    return ShortWord::fits(word) ? short_.find(ShortWord(word)) : others_.find(word);
  }

 private:
  FlatMap<ShortWord, TokenId, ShortWord::Hash> short_;
  FlatMap<std::string_view, TokenId> others_;
};

}  // namespace troupe::tokenizer
