#pragma once

#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

namespace troupe::grammar {

/// A list of values for each state, in one block.
template <typename Value>
class ListsByState {
 public:
  ListsByState() = default;

  /// `fill(add)` runs twice, and calls `add(state, value)` for each value.
  template <typename Fill>
  ListsByState(std::size_t states, Fill fill) : starts_(states + 2) {
    fill([&](std::uint32_t state, const Value&) { ++starts_[state + 2]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    values_.resize(starts_.back());
    fill([&](std::uint32_t state, const Value& value) { values_[starts_[state + 1]++] = value; });
  }

  std::span<const Value> operator[](std::uint32_t state) const {
    return {values_.data() + starts_[state], values_.data() + starts_[state + 1]};
  }

  std::size_t value_count() const { return values_.size(); }
  std::size_t bytes() const {
    return starts_.size() * sizeof(std::uint32_t) + values_.size() * sizeof(Value);
  }

 private:
  std::vector<std::uint32_t> starts_;
  std::vector<Value> values_;
};

}  // namespace troupe::grammar
