#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace troupe::grammar {

/// Numbers distinct sequences of words from 0 up, with no allocation for each.
class SequenceTable {
 public:
  using Words = std::span<const std::uint32_t>;

  /// What a look-up costs in a CompileBudget, besides its words.
  static constexpr std::size_t lookup_units = 2;

  std::uint32_t size() const { return static_cast<std::uint32_t>(starts_.size() - 1); }

  /// Valid until the next `intern`.
  Words operator[](std::uint32_t id) const {
    return {words_.data() + starts_[id], words_.data() + starts_[id + 1]};
  }

  std::uint32_t intern(Words words) {
    if (2 * size() >= slots_.size()) grow();
    std::uint32_t& slot = find(words);
    if (slot == vacant) {
      slot = size();
      words_.insert(words_.end(), words.begin(), words.end());
      starts_.push_back(static_cast<std::uint32_t>(words_.size()));
    }
    return slot;
  }

  void clear() {
    words_.clear();
    starts_.resize(1);
    slots_.clear();
  }

 private:
  static constexpr std::uint32_t vacant = ~std::uint32_t{0};

  std::uint32_t& find(Words words) {
    std::uint64_t hash = words.size();
    for (const std::uint32_t word : words) hash = (hash ^ hash >> 29 ^ word) * 0x9E3779B97F4A7C15;
    for (std::size_t index = hash >> 32;; ++index) {
      std::uint32_t& slot = slots_[index & (slots_.size() - 1)];
      if (slot == vacant || std::ranges::equal((*this)[slot], words)) return slot;
    }
  }

  void grow() {
    slots_.assign(std::max<std::size_t>(16, 2 * slots_.size()), vacant);
    for (std::uint32_t id = 0; id < size(); ++id) find((*this)[id]) = id;
  }

  std::vector<std::uint32_t> words_;
  std::vector<std::uint32_t> starts_{0};
  std::vector<std::uint32_t> slots_;
};

}  // namespace troupe::grammar
