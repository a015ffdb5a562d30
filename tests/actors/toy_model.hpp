#pragma once

#include <atomic>
#include <semaphore>

#include "actors/engine.hpp"
#include "tests/actors/manual_clock.hpp"

namespace troupe::testing {

/// A model whose tokens are bytes, and which continues the alphabet from its last token. After 'z'
/// comes its end, with probability 0.75. After '?' its logits are NaN, and '!' breaks the device.
/// No token spells '#' or '%'.
struct ToyModel {
  static constexpr TokenId end_token = 256;

  /// The toy must outlive the engine.
  std::unique_ptr<Engine> start(EngineOptions options = {});

  std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>();
  Duration tokenize_time{};
  Duration step_time = std::chrono::milliseconds(10);
  Duration token_time = std::chrono::milliseconds(1);
  int page_count = 512;  // Of 4 tokens.
  DeviceReport device{.weight_bytes_per_step = 100'000'000, .kv_bytes_per_token = 1};
  bool is_chat_model = false;
  bool speculate = false;    // Overrides the option: most tests count steps.
  bool queues_work = false;  // Two steps are in flight.

  /// While `gated`, each step waits for one release of `steps`.
  std::atomic<bool> gated = false;
  std::counting_semaphore<> steps{0};
  std::atomic<int> steps_run = 0;
  void open_gate() {
    gated = false;
    steps.release();
  }
};

}  // namespace troupe::testing
