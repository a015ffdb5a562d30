#pragma once

#include <deque>
#include <map>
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
};

/// Decides what each step computes. It knows no actor, thread or clock.
/// planning.cpp builds steps, admission.cpp hands out pages, scheduler.cpp takes results.
class Scheduler {
 public:
  explicit Scheduler(SchedulerConfig config);

  void add(SequenceSpec spec, TimePoint now);
  /// These two ignore a sequence that has ended.
  void add_credit(SequenceId id, int tokens, TimePoint now);
  std::optional<SequenceUpdate> cancel(SequenceId id, TimePoint now);

  /// The next step, if there is work and room for one more in flight.
  std::optional<StepPlan> plan(TimePoint now);
  /// Takes the result of the oldest step in flight.
  std::vector<SequenceUpdate> complete(StepResult result, TimePoint now);

  SchedulerReport take_report();

 private:
  struct RowInFlight {
    Sequence* sequence = nullptr;
    Work work;
    bool reads_prompt = false;
    int end_position = 0;
    int draft_count = 0;
    bool samples = false;
    Phase phase = Phase::decode;
  };

  struct StepInFlight {
    std::vector<RowInFlight> rows;
    Work work;
    int prompt_tokens = 0;
    std::map<SequenceId, Work> prompt_work;  // By request.
    Duration device_time{};                  // Once it is done: all of its time but the grammars'.

    void count(const RowInFlight& row);
  };

  struct NextStep {
    TimePoint now;
    StepPlan plan;
    StepInFlight flight;
    bool has_streams = false;  // Some reader waits for this step to end.
    double limit_seconds = 0;
  };

  using Queue = std::set<Sequence*, ServedBefore>;

  // planning.cpp
  void plan_decoding(NextStep& step);
  void plan_decoding_row(NextStep& step, Sequence& sequence);
  void plan_prompts(NextStep& step);
  bool plan_chunk(NextStep& step, Sequence& sequence);
  int affordable_tokens(const NextStep& step, const Sequence& sequence) const;
  int token_room(const NextStep& step) const;
  void add_row(NextStep& step, Sequence& sequence, PlanRow row);

  // admission.cpp
  bool admit(Sequence& sequence, TimePoint now);
  int reusable_pages(const Sequence& sequence) const;
  std::vector<CachedPage> find_prefix(const Sequence& sequence) const;
  bool next_page_is_coming(const Sequence& sequence, int cached_pages) const;
  bool grow(Sequence& sequence, int end_position, TimePoint now);
  bool preempt_for(const Sequence& sequence, TimePoint now);
  int pages_for(int tokens) const;

  // scheduler.cpp
  StepInFlight measure_step(const StepResult& result);
  void charge_row(const StepInFlight& step, std::size_t index, const StepResult& result);
  void charge_step(Sequence& sequence, Phase phase, const StepInFlight& step,
                   const StepResult& result, Duration grammar_time);
  std::optional<SequenceUpdate> apply(const RowInFlight& row, RowResult result, TimePoint now);
  void append_tokens(Sequence& sequence, RowResult& result, SequenceUpdate& update, TimePoint now);
  void publish_pages(Sequence& sequence);
  void drain(Sequence& sequence);
  void settle(Sequence& sequence, TimePoint now);
  Sequence* find_open(SequenceId id);

  SchedulerConfig config_;
  PagePool pool_;
  CostModel costs_;
  std::unordered_map<SequenceId, Sequence> sequences_;
  Queue waiting_;
  Queue running_;
  int draining_ = 0;
  std::deque<StepInFlight> in_flight_;
  std::vector<SequenceId> ended_;  // Not yet told to the executor.
  TimePoint last_step_finished_at_;
  std::size_t mask_cache_bytes_ = 0;
  SchedulerReport report_;
};

}  // namespace troupe
