#pragma once

#include <atomic>

#include "metrics/clock.hpp"

namespace troupe::testing {

/// Moves only when told to, so that durations are exact.
class ManualClock : public Clock {
 public:
  TimePoint now() const override { return TimePoint(Duration(elapsed_ns_.load())); }
  void advance(Duration duration) { elapsed_ns_ += duration.count(); }

 private:
  std::atomic<std::int64_t> elapsed_ns_ = 0;
};

}  // namespace troupe::testing
