#pragma once

#include <deque>
#include <map>
#include <variant>

#include "actors/executor/executor.hpp"
#include "actors/scheduler/scheduler.hpp"
#include "tests/actors/manual_clock.hpp"

namespace troupe::testing {

struct RigOptions {
  int steps_in_flight = 1;
  bool speculate = false;
  int page_count = 1024;  // Of 4 tokens.
  int max_rows = 64;
  int max_step_tokens = 256;
  double tpot_target_ms = 100;
  std::int64_t mask_budget = 250'000;
  Duration step_time = std::chrono::milliseconds(12);
  Duration token_time = std::chrono::milliseconds(2);
  Duration turnaround{};  // How long the device idles when it has nothing queued.
};

/// The real scheduler and executor, with their mailboxes, on one thread. The model's tokens are
/// bytes. It writes letters by a hash of all that it reads through the page table, but likes to go
/// on as it did after the last two tokens before. After a prompt that starts with '~' it never
/// does, and after one with '?' its logits are sometimes NaN.
class Rig {
 public:
  static constexpr TokenId end_token = 256;

  struct Reply {
    std::vector<SampledToken> tokens;  // After the prompt's scores.
    std::optional<SequenceEnd> end;
    SequenceAccount account;
    int first_step = 0;  // Of those that brought tokens.
    int last_step = 0;
  };

  explicit Rig(const RigOptions& options);

  static SequenceSpec spec(std::string_view prompt, int max_tokens);
  static void constrain(SequenceSpec& spec, const std::string& regex);
  /// Returns the id that it gives the sequence.
  SequenceId add(SequenceSpec spec);
  void cancel(SequenceId id);

  /// The scheduler takes one result, or the executor one order. False if there was none.
  bool turn_scheduler();
  bool turn_executor();
  void run();

  Duration elapsed() const { return clock_->now().time_since_epoch(); }

  std::map<SequenceId, Reply> replies;
  int steps = 0;
  int rows_run_ahead = 0;
  Duration step_durations{};

 private:
  void advance();
  void receive(SequenceUpdate update);

  RigOptions options_;
  std::shared_ptr<ManualClock> clock_ = std::make_shared<ManualClock>();
  std::shared_ptr<const Tokenizer> tokenizer_;
  std::optional<Scheduler> scheduler_;
  std::optional<Executor> executor_;
  std::deque<std::variant<StepPlan, FinishStep>> orders_;
  std::deque<StepResult> results_;
  int steps_planned_ = 0;
  TimePoint last_finished_at_;
};

}  // namespace troupe::testing
