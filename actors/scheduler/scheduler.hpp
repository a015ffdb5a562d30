#pragma once

#include <deque>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "actors/scheduler/cost_model.hpp"
#include "actors/scheduler/page_pool.hpp"
#include "actors/scheduler/sequence.hpp"
#include "actors/step.hpp"
#include "metrics/scheduler_report.hpp"

namespace troupe {

struct SchedulerConfig {
  Capacity capacity;
  DeviceReport device;
  int max_num_seqs = 64;
  bool prefix_caching = true;
  double tpot_target_ms = 100;
  bool speculate = false;
};

/// Decides what each step computes. It knows no actor, thread or clock.
/// planning.cpp builds steps, with speculation.cpp and prompts.cpp; admission.cpp hands out pages;
/// scheduler.cpp takes results.
class Scheduler {
 public:
  explicit Scheduler(SchedulerConfig config);

  void add(SequenceSpec spec, TimePoint now);
  /// These two ignore a sequence that has ended.
  void add_credit(SequenceId id, int tokens, TimePoint now);
  std::optional<SequenceUpdate> cancel(SequenceId id, TimePoint now);

  /// The next step, if there is work and room for one more in flight.
  std::optional<StepPlan> plan(TimePoint now);
  /// After `plan` has given nothing: whether to send `FinishStep`. It says so once for a step.
  bool take_finish_order();
  /// Takes the result of the oldest step in flight.
  std::vector<SequenceUpdate> complete(StepResult result, TimePoint now);

  /// Whether the report holds more than steady decoding, or no step is coming to bring another.
  bool has_news() const;
  SchedulerReport take_report();

 private:
  struct RowInFlight {
    Sequence* sequence = nullptr;
    Work work;
    bool reads_prompt = false;
    int end_position = 0;
    int guess_count = 0;
    bool samples = false;
    Phase phase = Phase::decode;
  };

  struct StepInFlight {
    std::vector<RowInFlight> rows;
    Work work;
    int prompt_tokens = 0;
    Work prompt_work;
    std::unordered_map<SequenceId, Work> request_prompt_work;
    bool follows_result = false;  // The device stood idle for just as long as its planning took.
    bool finish_ordered = false;
    Duration device_time{};  // Once it is done: all of its time but the grammars'.

    void count(const RowInFlight& row);
  };

  struct NextStep {
    TimePoint now;
    StepPlan plan;
    StepInFlight flight;
    bool has_streams = false;  // Some reader waits for this step to end.
    double limit_seconds = 0;
    /// Who computes which page next, by a hash of its content. Filled when first needed.
    std::optional<std::unordered_map<std::size_t, const Sequence*>> coming_pages;
  };

  /// Guesses for one row.
  struct Bet {
    Sequence* sequence = nullptr;
    std::size_t row = 0;
    int position = 0;  // Of its first guess.
    int unseen = 0;  // Tokens before that guess which are still in flight, and must be guessed too.
    int limit = 0;
    int count = 0;
  };

  enum class Admission { admitted, awaits_prefix, no_room };

  using Queue = std::set<Sequence*, ServedBefore>;

  // planning.cpp
  bool must_await_result() const;
  void plan_decoding(NextStep& step);
  void plan_decoding_row(NextStep& step, Sequence& sequence);
  int add_drafts(NextStep& step, Sequence& sequence, PlanRow& row, std::span<const TokenId> drafts);
  int token_room(const NextStep& step) const;
  int forced_limit(const Sequence& sequence) const;
  void add_row(NextStep& step, Sequence& sequence, PlanRow row);

  // speculation.cpp
  bool guesses_repay_waiting() const;
  void plan_guesses(NextStep& step);
  double size_bets(std::vector<Bet>& bets, const Work& work, int streams) const;
  bool has_prompts_to_read() const;
  double guess_limit_seconds(double step_seconds, int streams) const;

  // prompts.cpp
  void plan_prompts(NextStep& step);
  bool plan_chunk(NextStep& step, Sequence& sequence, int most);
  void plan_passers(NextStep& step, const Sequence& first, bool admitting);
  std::vector<Sequence*> find_passers(const Sequence& first, bool admitting);
  int affordable_tokens(const NextStep& step, const Sequence& sequence) const;

  // admission.cpp
  Admission admit(NextStep& step, Sequence& sequence);
  int reusable_pages(const Sequence& sequence) const;
  std::vector<CachedPage> find_prefix(const Sequence& sequence) const;
  bool next_page_is_coming(NextStep& step, const Sequence& sequence,
                           std::span<const CachedPage> cached) const;
  void announce_next_page(NextStep& step, const Sequence& sequence) const;
  bool grow(Sequence& sequence, int end_position, TimePoint now);
  Sequence* victim_for(const Sequence& sequence) const;
  bool preempt_for(const Sequence& sequence, TimePoint now);
  int pages_for(int tokens) const;

  // scheduler.cpp
  StepInFlight measure_step(StepResult& result);
  void hide_overlapped_time(const Work& work, StepResult& result) const;
  void charge_row(const StepInFlight& step, std::size_t index, const StepResult& result);
  std::optional<SequenceUpdate> apply(const RowInFlight& row, RowResult result, TimePoint now);
  void append_tokens(Sequence& sequence, RowResult& result, SequenceUpdate& update, TimePoint now);
  void publish_pages(Sequence& sequence);
  void drain(Sequence& sequence);
  void settle(Sequence& sequence, TimePoint now);
  Sequence* find_open(SequenceId id);
  Queue& queue_of(const Sequence& sequence);

  SchedulerConfig config_;
  PagePool pool_;
  CostModel costs_;
  std::unordered_map<SequenceId, Sequence> sequences_;
  Queue waiting_;
  Queue unread_;  // Waiting too, but without credit: apart, so that no step looks at them.
  Queue running_;
  int draining_ = 0;
  std::deque<StepInFlight> in_flight_;
  std::vector<SequenceId> ended_;  // Not yet told to the executor.
  TimePoint last_step_finished_at_;
  TimePoint last_result_at_;
  double turnaround_seconds_ = 200e-6;  // How long the device idles when a plan awaits a result.
  HitRates hit_rates_;                  // Of all sequences' guesses.
  std::size_t mask_cache_bytes_ = 0;
  SchedulerReport report_;
};

}  // namespace troupe
