#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <vector>

namespace troupe::grammar {

/// Numbers distinct sequences of T from 0, and keeps them in one array.
template <class T>
class Interner {
  static_assert(std::has_unique_object_representations_v<T> && sizeof(T) % 4 == 0);

 public:
  struct Result {
    std::uint32_t id;
    bool is_new;
  };

  /// `values` must not point into this object.
  Result intern(std::span<const T> values) {
    if (2 * size() >= slots_.size()) grow();
    const std::uint32_t hash = hash_of(values);
    std::size_t index = hash & (slots_.size() - 1);
    for (; slots_[index].id != vacant; index = (index + 1) & (slots_.size() - 1)) {
      if (slots_[index].hash == hash && std::ranges::equal((*this)[slots_[index].id], values)) {
        return {slots_[index].id, false};
      }
    }
    slots_[index] = {hash, size()};
    values_.insert(values_.end(), values.begin(), values.end());
    ends_.push_back(static_cast<std::uint32_t>(values_.size()));
    return {slots_[index].id, true};
  }

  Result intern(const T& value) { return intern(std::span<const T>(&value, 1)); }

  /// Valid until the next `intern`.
  std::span<const T> operator[](std::uint32_t id) const {
    return {values_.data() + (id == 0 ? 0 : ends_[id - 1]), values_.data() + ends_[id]};
  }

  std::uint32_t size() const { return static_cast<std::uint32_t>(ends_.size()); }

  void clear() {
    values_.clear();
    ends_.clear();
    slots_.assign(first_slots, Slot{});
  }

  /// What one more sequence costs on average, with the arrays' spare room.
  static std::size_t bytes_for(std::size_t count) { return count * sizeof(T) * 3 / 2 + 32; }

 private:
  static constexpr std::uint32_t vacant = ~std::uint32_t{0};
  static constexpr std::size_t first_slots = 32;

  struct Slot {
    std::uint32_t hash = 0;
    std::uint32_t id = vacant;
  };

  static std::uint32_t hash_of(std::span<const T> values) {
    const auto* bytes = reinterpret_cast<const char*>(values.data());
    std::uint64_t hash = values.size();
    constexpr std::size_t stride = sizeof(T) % 8 == 0 ? 8 : 4;
    for (std::size_t offset = 0; offset < values.size_bytes(); offset += stride) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes + offset, stride);
      hash = (hash ^ word) * 0x9E3779B97F4A7C15;
      hash ^= hash >> 32;
    }
    return static_cast<std::uint32_t>(hash);
  }

  void grow() {
    std::vector<Slot> larger(std::max(first_slots, 2 * slots_.size()));
    for (const Slot& slot : slots_) {
      if (slot.id == vacant) continue;
      std::size_t index = slot.hash & (larger.size() - 1);
      while (larger[index].id != vacant) index = (index + 1) & (larger.size() - 1);
      larger[index] = slot;
    }
    slots_ = std::move(larger);
  }

  std::vector<T> values_;
  std::vector<std::uint32_t> ends_;
  std::vector<Slot> slots_;
};

template <class T>
void sort_unique(std::vector<T>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace troupe::grammar
