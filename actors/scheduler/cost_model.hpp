#pragma once

#include <array>

#include "gpu/backend.hpp"
#include "metrics/clock.hpp"

namespace troupe {

/// What rows ask of the device.
struct Work {
  double tokens = 0;
  double outputs = 0;         // Runs of the output head.
  double context_tokens = 0;  // Keys and values read, once for each row.
  double token_pairs = 0;     // Attention's arithmetic: each token with each one before it.

  static Work of_row(int first_position, int tokens, int outputs);
  Work operator+(const Work& other) const;
  Work operator-(const Work& other) const;
};

/// Predicts a step's time as a fixed cost plus a price for each kind of work, and learns the
/// prices from every step.
class CostModel {
 public:
  /// The arguments give only the first guess.
  explicit CostModel(const DeviceReport& device, bool is_gpu = false);

  double step_seconds(const Work& work) const;
  /// What the work adds to a step that runs anyway.
  double added_seconds(const Work& work) const;

  void observe(const Work& work, Duration took);

 private:
  using Terms = std::array<double, 5>;  // The fixed cost, then Work's members.
  Terms terms(const Work& work) const;

  Terms prices_{};
  int observed_steps_ = 0;
};

}  // namespace troupe
