#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace troupe {

/// Room in the engine, returned when the last copy goes.
using Permit = std::shared_ptr<const void>;

/// Counts open sequences against a limit. Thread-safe; it must outlive its permits.
class PermitOffice {
 public:
  explicit PermitOffice(std::int64_t limit) : limit_(limit) {}

  /// Null when full. An empty engine takes any count, or a large `n` could never run.
  Permit take(int count) {
    std::int64_t open = open_.load();
    do {
      if (open > 0 && open + count > limit_) return nullptr;
    } while (!open_.compare_exchange_weak(open, open + count));
    return {this, [count](PermitOffice* office) { office->open_ -= count; }};
  }

 private:
  std::int64_t limit_;
  std::atomic<std::int64_t> open_ = 0;
};

}  // namespace troupe
