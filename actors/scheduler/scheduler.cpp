#include "actors/scheduler/scheduler.hpp"

#include <algorithm>
#include <utility>

#include "actors/check.hpp"

namespace troupe {
namespace {

/// What holds up a sequence that has no row in flight.
Phase blocking_phase(const Sequence& sequence) {
  if (sequence.is_stalled()) return Phase::client;
  const bool preempted = sequence.state == Sequence::State::waiting && sequence.lost_until > 0;
  return preempted ? Phase::preempted : Phase::queue;
}

}  // namespace

Scheduler::Scheduler(SchedulerConfig config)
    : config_(std::move(config)), pool_(config_.capacity.page_count), costs_(config_.device) {}

void Scheduler::add(SequenceSpec spec, TimePoint now) {
  const int positions = static_cast<int>(spec.prompt.size()) + spec.max_tokens;
  check(!spec.prompt.empty() && pages_for(positions) <= pool_.size(), "a sequence fits the pool");
  const auto [entry, is_new] = sequences_.try_emplace(spec.id);
  check(is_new, "a sequence's id is new");
  Sequence& sequence = entry->second;
  sequence.tokens = spec.prompt;
  if (spec.score_prompt) sequence.prompt_scores.push_back({.token = spec.prompt.front()});
  sequence.account.timeline = spec.timeline;
  sequence.account.timeline.enter(Phase::queue, now);
  sequence.spec = std::move(spec);
  waiting_.insert(&sequence);
}

Sequence* Scheduler::find_open(SequenceId id) {
  const auto found = sequences_.find(id);
  return found == sequences_.end() || found->second.ended ? nullptr : &found->second;
}

void Scheduler::add_credit(SequenceId id, int tokens, TimePoint now) {
  Sequence* sequence = find_open(id);
  if (!sequence || !sequence->spec.credit) return;
  const bool was_stalled = sequence->is_stalled();
  *sequence->spec.credit += tokens;
  if (was_stalled) settle(*sequence, now);
}

std::optional<SequenceUpdate> Scheduler::cancel(SequenceId id, TimePoint now) {
  Sequence* sequence = find_open(id);
  if (!sequence) return std::nullopt;
  sequence->account.timeline.enter(Phase::overhead, now);
  SequenceUpdate update{.id = id, .end = SequenceEnd::cancelled, .account = sequence->account};
  sequence->ended = true;
  drain(*sequence);
  settle(*sequence, now);
  return update;
}

std::vector<SequenceUpdate> Scheduler::complete(StepResult result, TimePoint now) {
  const StepInFlight step = measure_step(result);
  std::vector<SequenceUpdate> updates;
  for (std::size_t index = 0; index < step.rows.size(); ++index) {
    const RowInFlight& row = step.rows[index];
    Sequence& sequence = *row.sequence;
    --sequence.rows_in_flight;
    sequence.samples_in_flight -= row.samples;
    if (!sequence.ended) {
      charge_row(step, index, result);
      if (auto update = apply(row, std::move(result.rows[index]), now)) {
        updates.push_back(std::move(*update));
      }
    }
    if (sequence.rows_in_flight == 0) sequence.account.timeline.charge(Phase::overhead, now);
    settle(sequence, now);
  }
  last_step_finished_at_ = result.finished_at;
  return updates;
}

/// Takes the oldest step in flight, and counts only the work that the device did in it.
Scheduler::StepInFlight Scheduler::measure_step(const StepResult& result) {
  check(!in_flight_.empty(), "a step is in flight");
  const Duration took = result.finished_at - result.started_at;
  StepInFlight step{.rows = std::move(in_flight_.front().rows), .device_time = took};
  in_flight_.pop_front();
  check(result.rows.size() == step.rows.size(), "each row has a result");

  for (std::size_t index = 0; index < step.rows.size(); ++index) {
    const RowResult& row = result.rows[index];
    if (!row.sat_out) step.count(step.rows[index]);
    step.device_time -= row.grammar_time;
    report_.grammar_time += row.grammar_time;
    report_.rows_sat_out += row.sat_out;
  }
  mask_cache_bytes_ = result.mask_cache_bytes;
  if (step.work.tokens > 0) {
    costs_.observe(step.work, step.device_time);
    report_.steps.push_back({took, static_cast<int>(step.work.tokens)});
  }
  return step;
}

// A sequence that waits while its own request's prompt is read is not queueing behind anybody.
void Scheduler::charge_row(const StepInFlight& step, std::size_t index, const StepResult& result) {
  const RowInFlight& row = step.rows[index];
  const RowResult& own = result.rows[index];
  const Duration grammar_time =
      own.sat_out ? result.finished_at - result.started_at : own.grammar_time;
  charge_step(*row.sequence, row.phase, step, result, grammar_time);
  if (row.phase != Phase::prefill) return;
  for (auto next = waiting_.upper_bound(row.sequence);
       next != waiting_.end() && (*next)->request() == row.sequence->request(); ++next) {
    if (!(*next)->started) charge_step(**next, Phase::prefill, step, result, grammar_time);
  }
}

void Scheduler::charge_step(Sequence& sequence, Phase phase, const StepInFlight& step,
                            const StepResult& result, Duration grammar_time) {
  const auto share_of = [&](const Work& work) {
    const double share = costs_.added_seconds(work) / costs_.step_seconds(step.work);
    return std::chrono::duration_cast<Duration>(step.device_time * share);
  };
  Duration others_prompts{};
  Duration siblings_prompts{};
  for (const auto& [request, work] : step.prompt_work) {
    (request == sequence.request() ? siblings_prompts : others_prompts) += share_of(work);
  }
  if (!sequence.account.first_step_at) sequence.account.first_step_at = result.started_at;
  Timeline& timeline = sequence.account.timeline;
  timeline.charge(Phase::queue, last_step_finished_at_);
  timeline.charge(Phase::overhead, result.started_at);
  TimePoint until = result.started_at;
  const auto charge_next = [&](Phase part, Duration length) {
    until = std::min(until + length, result.finished_at);
    timeline.charge(part, until);
  };
  charge_next(Phase::grammar, grammar_time);
  charge_next(Phase::interference, others_prompts);
  if (phase == Phase::decode) charge_next(Phase::prefill, siblings_prompts);
  timeline.charge(phase, result.finished_at);
}

std::optional<SequenceUpdate> Scheduler::apply(const RowInFlight& row, RowResult result,
                                               TimePoint now) {
  Sequence& sequence = *row.sequence;
  if (result.sat_out) {
    sequence.scheduled -= static_cast<int>(row.work.tokens);
    return std::nullopt;
  }
  SequenceUpdate update{.id = sequence.spec.id, .fault = result.fault};
  if (result.end == SequenceEnd::failed) {
    update.end = SequenceEnd::failed;
  } else {
    sequence.computed = row.end_position - result.rejected_drafts;
    sequence.scheduled -= result.rejected_drafts;
    const int guesses = result.tokens.empty() || result.tokens[0].forced ? 0 : row.draft_count;
    sequence.account.drafted_tokens += guesses;
    sequence.account.accepted_tokens += guesses - result.rejected_drafts;
    report_.drafted_tokens += guesses;
    report_.accepted_tokens += guesses - result.rejected_drafts;
    std::ranges::move(result.prompt_scores, std::back_inserter(sequence.prompt_scores));

    if (sequence.generated() == 0 && sequence.computed == sequence.prompt_size()) {
      report_.prompt_tokens += sequence.prompt_size();
      update.prompt_scores = std::exchange(sequence.prompt_scores, {});
      if (sequence.spec.max_tokens == 0) update.end = SequenceEnd::length;
    }
    if (row.samples) append_tokens(sequence, result, update, now);
    publish_pages(sequence);
  }
  if (update.end) {
    sequence.ended = true;
    drain(sequence);
  } else if (update.tokens.empty()) {
    return std::nullopt;
  }
  update.account = sequence.account;
  return update;
}

void Scheduler::append_tokens(Sequence& sequence, RowResult& result, SequenceUpdate& update,
                              TimePoint now) {
  check(!result.tokens.empty() || result.end, "a row that samples brings a token or an end");
  const SamplingSpec& sampling = sequence.spec.sampling;
  for (SampledToken& sampled : result.tokens) {
    sequence.tokens.push_back(sampled.token);
    report_.forced_tokens += sampled.forced;
    if (!sampling.grammar && std::ranges::count(sampling.stop_ids, sampled.token) > 0) {
      update.end = SequenceEnd::stop_token;
    } else if (sequence.generated() == sequence.spec.max_tokens) {
      update.end = SequenceEnd::length;
    }
    update.tokens.push_back(std::move(sampled));
    if (update.end) break;
  }
  const int count = static_cast<int>(update.tokens.size());
  // An output that is whole at its very last token was not cut.
  if (result.end && count == std::ssize(result.tokens)) update.end = result.end;
  if (count == 0) return;
  sequence.drafts = std::move(result.drafts);
  if (sequence.spec.credit) *sequence.spec.credit -= count;
  report_.generated_tokens += count;
  if (sequence.last_token_at) report_.token_gaps.push_back(now - *sequence.last_token_at);
  sequence.last_token_at = now;
}

void Scheduler::publish_pages(Sequence& sequence) {
  if (!config_.prefix_caching) return;
  const int page_tokens = config_.capacity.page_tokens;
  // Accepted drafts after a stop token were computed, but are not known.
  const int full_pages = std::min(sequence.computed, sequence.known()) / page_tokens;
  for (int& page = sequence.published_pages; page < full_pages; ++page) {
    sequence.prefix = pool_.publish(sequence.pages[page],
                                    sequence.page_content(page, page_tokens, sequence.prefix));
  }
}

// Every exit starts here, and ends in `settle`.
void Scheduler::drain(Sequence& sequence) {
  if (sequence.state == Sequence::State::draining) return;
  (sequence.state == Sequence::State::waiting ? waiting_ : running_).erase(&sequence);
  sequence.state = Sequence::State::draining;
  ++draining_;
}

// May destroy the sequence.
void Scheduler::settle(Sequence& sequence, TimePoint now) {
  if (sequence.rows_in_flight > 0) return;
  if (sequence.state == Sequence::State::draining) {
    --draining_;
    // The last page first: it is the least likely to be shared, so it should be evicted first.
    for (; !sequence.pages.empty(); sequence.pages.pop_back()) pool_.release(sequence.pages.back());
    if (sequence.ended) {
      if (sequence.started) ended_.push_back(sequence.spec.id);
      sequences_.erase(SequenceId{sequence.spec.id});
      return;
    }
    sequence.lost_until = std::max(sequence.lost_until, sequence.computed);
    sequence.drafts.clear();
    sequence.state = Sequence::State::waiting;
    waiting_.insert(&sequence);
  }
  sequence.account.timeline.enter(blocking_phase(sequence), now);
}

SchedulerReport Scheduler::take_report() {
  report_.running = static_cast<int>(running_.size());
  report_.waiting = static_cast<int>(waiting_.size());
  report_.mask_cache_bytes = mask_cache_bytes_;
  report_.kv_usage = 1 - static_cast<double>(pool_.available()) / pool_.size();
  return std::exchange(report_, {});
}

}  // namespace troupe
