#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

namespace troupe::grammar {

class ByteSet {
 public:
  constexpr ByteSet() = default;
  constexpr explicit ByteSet(std::string_view bytes) {
    for (const char byte : bytes) add(static_cast<std::uint8_t>(byte));
  }

  constexpr void add(std::uint8_t byte) { words_[byte / 64] |= std::uint64_t{1} << byte % 64; }
  void add(const ByteSet& other) {
    for (std::size_t word = 0; word < words_.size(); ++word) words_[word] |= other.words_[word];
  }
  void remove(const ByteSet& other) {
    for (std::size_t word = 0; word < words_.size(); ++word) words_[word] &= ~other.words_[word];
  }

  bool has(std::uint8_t byte) const { return (words_[byte / 64] >> byte % 64 & 1) != 0; }
  bool empty() const { return (words_[0] | words_[1] | words_[2] | words_[3]) == 0; }

  template <class Visit>
  void for_each(Visit visit) const {
    for (std::size_t word = 0; word < words_.size(); ++word) {
      for (std::uint64_t left = words_[word]; left != 0; left &= left - 1) {
        visit(static_cast<std::uint8_t>(word * 64 + std::countr_zero(left)));
      }
    }
  }

  /// The byte, when there is exactly one.
  std::optional<std::uint8_t> only() const {
    int count = 0;
    std::uint8_t last = 0;
    for_each([&](std::uint8_t byte) {
      ++count;
      last = byte;
    });
    return count == 1 ? std::optional(last) : std::nullopt;
  }

  bool operator==(const ByteSet&) const = default;

 private:
  std::array<std::uint64_t, 4> words_{};
};

}  // namespace troupe::grammar
