// What a step computes: decoding rows first, then as much of the prompts as its time allows.

#include <algorithm>
#include <utility>

#include "actors/scheduler/scheduler.hpp"

namespace troupe {
namespace {

// However slow the device, prompts advance this much in a step.
constexpr int min_chunk_beside_streams = 8;
constexpr int min_chunk_alone = 128;
// When decoding alone nears the target, prompts still get a quarter of the step.
constexpr double busy_step_stretch = 4.0 / 3;
// With no stream waiting, a step's length only delays new arrivals and cancellations.
constexpr double targets_per_lone_step = 5;

/// With a sample in flight, the next row can start from it unseen, if it is sure to be one token.
bool can_run_ahead(const Sequence& sequence) {
  const int pending = sequence.samples_in_flight;
  return !sequence.spec.may_jump && sequence.generated() + pending < sequence.spec.max_tokens &&
         (!sequence.spec.credit || *sequence.spec.credit > pending);
}

PlanRow row_of_known_tokens(const Sequence& sequence, int count) {
  const int first = sequence.scheduled;
  const int end = first + count;
  const auto tokens = sequence.tokens.begin();
  PlanRow row{.tokens = {tokens + first, tokens + end},
              .samples = end == sequence.known() && sequence.spec.max_tokens > 0};
  row.output_count = row.samples;
  if (const auto unscored = sequence.first_unscored(); unscored && *unscored < end) {
    const int from = std::max(first, *unscored);
    row.output_count = end - from;
    row.scored.assign(tokens + from + 1, tokens + std::min(end + 1, sequence.prompt_size()));
  }
  return row;
}

}  // namespace

std::optional<StepPlan> Scheduler::plan(TimePoint now) {
  if (std::ssize(in_flight_) >= config_.capacity.steps_in_flight) return std::nullopt;
  NextStep step{.now = now};
  plan_decoding(step);
  const double target = config_.tpot_target_ms / 1000;
  step.limit_seconds =
      step.has_streams ? std::max(target, busy_step_stretch * costs_.step_seconds(step.flight.work))
                       : targets_per_lone_step * target;
  plan_prompts(step);
  if (step.plan.rows.empty()) return std::nullopt;
  step.plan.ended = std::exchange(ended_, {});
  in_flight_.push_back(std::move(step.flight));
  return std::move(step.plan);
}

int Scheduler::token_room(const NextStep& step) const {
  return config_.capacity.max_step_tokens - static_cast<int>(step.flight.work.tokens);
}

void Scheduler::plan_decoding(NextStep& step) {
  // A copy, since a row may preempt others.
  for (Sequence* sequence : std::vector(running_.begin(), running_.end())) {
    if (sequence->state != Sequence::State::running || sequence->is_reading() ||
        sequence->is_stalled() || sequence->spec.max_tokens == 0) {
      continue;
    }
    step.has_streams = true;
    if (token_room(step) == 0) return;
    if (sequence->samples_in_flight == 0 || can_run_ahead(*sequence)) {
      plan_decoding_row(step, *sequence);
    }
  }
}

void Scheduler::plan_decoding_row(NextStep& step, Sequence& sequence) {
  const int gap = sequence.known() - sequence.scheduled;
  PlanRow row = sequence.samples_in_flight > 0
                    ? PlanRow{.output_count = 1, .samples = true}
                    : row_of_known_tokens(sequence, std::min(gap, token_room(step)));
  const int end = sequence.scheduled + row.size();
  if (!grow(sequence, end, step.now)) {
    if (sequence.rows_in_flight == 0) sequence.account.timeline.enter(Phase::preempted, step.now);
    return;
  }
  if (row.samples && !sequence.drafts.empty()) {
    // Drafts take only what is spare: nobody is preempted for a guess.
    const int pages = static_cast<int>(sequence.pages.size()) + pool_.available();
    row.draft_count =
        std::min({static_cast<int>(sequence.drafts.size()), sequence.token_limit() - 1,
                  token_room(step) - row.size(), pages * config_.capacity.page_tokens - end});
    row.tokens.insert(row.tokens.end(), sequence.drafts.begin(),
                      sequence.drafts.begin() + row.draft_count);
    row.output_count += row.draft_count;
    grow(sequence, end + row.draft_count, step.now);
  }
  add_row(step, sequence, std::move(row));
}

// Running and waiting prompts share one order. A sequence is admitted only when the step has time
// left for it, so that it holds no pages idly and finds what those before it have cached.
void Scheduler::plan_prompts(NextStep& step) {
  bool admitting = true;
  while (true) {
    const auto reading = std::ranges::find_if(running_, &Sequence::is_reading);
    const auto waiting =
        admitting ? std::ranges::find_if_not(waiting_, &Sequence::is_stalled) : waiting_.end();
    if (waiting != waiting_.end() &&
        (reading == running_.end() || ServedBefore()(*waiting, *reading))) {
      Sequence& sequence = **waiting;
      if (affordable_tokens(step, sequence) == 0) return;
      // Nobody passes one that does not fit, or short prompts could starve a long one.
      admitting = admit(sequence, step.now);
    } else if (reading == running_.end() || !plan_chunk(step, **reading)) {
      return;
    }
  }
}

/// Returns whether the step has room for more.
bool Scheduler::plan_chunk(NextStep& step, Sequence& sequence) {
  const int count = affordable_tokens(step, sequence);
  if (count > 0) add_row(step, sequence, row_of_known_tokens(sequence, count));
  return !sequence.is_reading();
}

int Scheduler::affordable_tokens(const NextStep& step, const Sequence& sequence) const {
  const int first = sequence.state == Sequence::State::running ? sequence.scheduled : 0;
  int most = std::min(sequence.known() - first, token_room(step));
  const int floor = step.has_streams ? min_chunk_beside_streams : min_chunk_alone;
  int least = std::clamp(floor - step.flight.prompt_tokens, 0, most);
  while (least < most) {
    const int count = (least + most + 1) / 2;
    const Work chunk = Work::of_row(first, count, sequence.first_unscored() ? count : 1);
    if (costs_.step_seconds(step.flight.work + chunk) <= step.limit_seconds) {
      least = count;
    } else {
      most = count - 1;
    }
  }
  return least;
}

void Scheduler::StepInFlight::count(const RowInFlight& row) {
  work = work + row.work;
  if (!row.reads_prompt) return;
  prompt_tokens += static_cast<int>(row.work.tokens);
  Work& requests_prompts = prompt_work[row.sequence->request()];
  requests_prompts = requests_prompts + row.work;
}

void Scheduler::add_row(NextStep& step, Sequence& sequence, PlanRow row) {
  row.id = sequence.spec.id;
  row.first_position = sequence.scheduled;
  row.token_limit = sequence.token_limit();
  const int end = row.first_position + row.size();
  row.pages.assign(sequence.pages.begin(), sequence.pages.begin() + pages_for(end));

  const Work work = Work::of_row(row.first_position, row.size(), row.output_count);
  const RowInFlight flight{.sequence = &sequence,
                           .work = work,
                           .reads_prompt = sequence.is_reading(),
                           .end_position = end,
                           .draft_count = row.draft_count,
                           .samples = row.samples,
                           .phase = row.first_position < sequence.lost_until      ? Phase::preempted
                                    : row.first_position < sequence.prompt_size() ? Phase::prefill
                                                                                  : Phase::decode};
  step.flight.count(flight);
  step.flight.rows.push_back(flight);

  if (!std::exchange(sequence.started, true)) {
    step.plan.started.push_back({row.id, sequence.spec.sampling, sequence.spec.prompt});
  }
  if (sequence.rows_in_flight++ == 0) sequence.account.timeline.enter(flight.phase, step.now);
  sequence.samples_in_flight += row.samples;
  sequence.scheduled = end;
  step.plan.rows.push_back(std::move(row));
}

}  // namespace troupe
