#pragma once

#include <atomic>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace troupe::grammar {

/// A constraint that is malformed, unsupported, too large, or that no text satisfies.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;

  std::string field;  // The `Constraint::field` at fault.
};

class Cancelled : public std::exception {};

/// Bounds one compilation. It counts work rather than time, so load never decides a refusal.
/// A unit is about one state or edge made: some 20 ns, and at most 32 bytes that are kept.
class CompileBudget {
 public:
  static constexpr std::int64_t default_units = 8'000'000;
  static constexpr std::size_t lookup_units = 2;  // In a hash table, besides reading the key.

  explicit CompileBudget(const std::atomic<bool>* cancelled = nullptr,
                         std::int64_t units = default_units)
      : cancelled_(cancelled), total_(units), left_(units) {}

  /// Throws Cancelled or Refusal.
  void spend(std::size_t units) {
    if (cancelled_ != nullptr && cancelled_->load(std::memory_order_relaxed)) throw Cancelled();
    left_ -= static_cast<std::int64_t>(units);
    if (left_ < 0) throw Refusal("it is too complex to compile; make it smaller or simpler");
  }

  double share_spent() const {
    return 1 - static_cast<double>(left_) / static_cast<double>(total_);
  }

 private:
  const std::atomic<bool>* cancelled_;
  std::int64_t total_;
  std::int64_t left_;
};

}  // namespace troupe::grammar
