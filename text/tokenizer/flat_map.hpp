#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace troupe::tokenizer {

/// A hash map in one array, of a capacity fixed at the start. Loading and encoding are mostly
/// look-ups, and with std::unordered_map each of those misses the cache several times.
template <class Key, class Value, class Hash = std::hash<Key>>
class FlatMap {
 public:
  /// At most `capacity` keys may be set.
  explicit FlatMap(std::size_t capacity = 0) : slots_(std::bit_ceil(capacity + capacity / 2 + 1)) {}

  void set(Key key, Value value) {
    const std::uint32_t hash = hash_of(key);
    slots_[place_of(key, hash)] = {key, value, hash};
  }

  /// Null when the key is absent.
  const Value* find(Key key) const {
    const Slot& slot = slots_[place_of(key, hash_of(key))];
    return slot.hash == 0 ? nullptr : &slot.value;
  }

 private:
  struct Slot {
    Key key{};
    Value value{};
    std::uint32_t hash = 0;  // Zero marks a free slot.
  };

  static std::uint32_t hash_of(Key key) {
    // std::hash leaves an integer as it is, so its bits are spread here.
    std::uint64_t hash = Hash{}(key) * 0x9E3779B97F4A7C15;
    hash = (hash ^ (hash >> 32)) * 0x9E3779B97F4A7C15;
    return static_cast<std::uint32_t>(hash >> 32) | 1U << 31;
  }

  std::size_t place_of(Key key, std::uint32_t hash) const {
    for (std::size_t probe = hash;; ++probe) {
      const std::size_t place = probe & (slots_.size() - 1);
      const Slot& slot = slots_[place];
      if (slot.hash == 0 || (slot.hash == hash && slot.key == key)) return place;
    }
  }

  std::vector<Slot> slots_;
};

}  // namespace troupe::tokenizer
