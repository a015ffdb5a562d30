#pragma once

#include "metrics/clock.hpp"
#include "metrics/timings.hpp"

namespace troupe {

/// Gives each instant since a request arrived to one phase. It travels with the work, so no
/// instant is counted twice or left out.
class Timeline {
 public:
  Timeline() = default;
  explicit Timeline(TimePoint start) : start_(start), end_(start) {}

  /// Gives `phase` whatever is not yet accounted for before `until`.
  void charge(Phase phase, TimePoint until) {
    if (until <= end_) return;
    phases_[phase] += until - end_;
    end_ = until;
  }

  /// Closes the open phase and opens another.
  void enter(Phase phase, TimePoint now) {
    charge(open_, now);
    open_ = phase;
  }

  TimePoint start() const { return start_; }
  Duration total() const { return end_ - start_; }
  const PhaseTimes& phases() const { return phases_; }

 private:
  TimePoint start_;
  TimePoint end_;
  Phase open_ = Phase::prepare;
  PhaseTimes phases_;
};

}  // namespace troupe
