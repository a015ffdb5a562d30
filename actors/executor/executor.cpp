#include "actors/executor/executor.hpp"

#include <algorithm>
#include <utility>

#include "actors/check.hpp"

namespace troupe {
namespace {

// Beside the step's budget, each row may spend this part of it, so that a mask that needs little
// does not wait for those that need much.
constexpr int allowances_per_budget = 32;

std::shared_ptr<grammar::MaskCache> index_vocabulary(const MaskOptions& options, int vocab_size) {
  return std::make_shared<grammar::MaskCache>(options.tokenizer, vocab_size, options.cache_bytes);
}

}  // namespace

// The vocabulary is indexed on the side, so that neither start-up nor a request waits for it.
Executor::Executor(std::unique_ptr<Backend> backend, std::shared_ptr<const Clock> clock,
                   const MaskOptions& masks)
    : backend_(std::move(backend)),
      clock_(std::move(clock)),
      step_budget_(masks.step_budget),
      coming_mask_cache_(std::async(std::launch::async, index_vocabulary, masks,
                                    backend_->capacity().vocab_size)) {}

StepResult Executor::run(StepPlan plan) {
  StepResult result{.rows = std::vector<RowResult>(plan.rows.size()), .started_at = clock_->now()};
  for (const SequenceId id : plan.ended) sequences_.erase(id);
  for (StartedSequence& started : plan.started) {
    const SequenceId id = started.id;
    sequences_.emplace(id, SequenceState{SamplerState(std::move(started))});
  }
  prepare_masks(plan.rows, result.rows);
  forward(plan.rows, result.rows);
  sample(plan.rows, result.rows);
  if (mask_cache_) result.mask_cache_bytes = mask_cache_->bytes();
  result.finished_at = clock_->now();
  return result;
}

bool Executor::is_guided(const PlanRow& row) const {
  return row.samples && sequences_.at(row.id).sampler.spec().grammar;
}

/// Times one row's work on its grammar, and keeps a fault in it from the other rows.
template <class Body>
void Executor::run_grammar(RowResult& result, const Body& body) {
  const TimePoint start = clock_->now();
  try {
    body();
  } catch (const std::exception&) {
    result.fail(Fault::matcher_failed);
  }
  result.grammar_time += clock_->now() - start;
}

// Whoever has sat out longest spends the budget first. Others that sat out get only what it leaves,
// so they cannot fill the cache and undo its work.
void Executor::prepare_masks(const std::vector<PlanRow>& rows, std::vector<RowResult>& results) {
  std::vector<std::size_t> guided;
  for (std::size_t index = 0; index < rows.size(); ++index) {
    if (is_guided(rows[index])) guided.push_back(index);
  }
  for (const std::size_t index : guided) {
    if (!mask_cache_) run_grammar(results[index], [&] { mask_cache_ = coming_mask_cache_.get(); });
  }
  if (!mask_cache_) return;
  std::ranges::stable_sort(guided, std::greater(), [&](std::size_t index) {
    return sequences_.at(rows[index].id).steps_sat_out;
  });
  const std::size_t words = mask_cache_->mask_words();
  masks_.resize(guided.size() * words);

  std::int64_t left = step_budget_;
  for (std::size_t place = 0; place < guided.size(); ++place) {
    const PlanRow& row = rows[guided[place]];
    RowResult& result = results[guided[place]];
    SequenceState& sequence = sequences_.at(row.id);
    std::int64_t budget = left;
    if (sequence.steps_sat_out == 0) budget += 1 + step_budget_ / allowances_per_budget;
    if (budget == 0) {
      result.sat_out = true;
    } else {
      run_grammar(result, [&] {
        if (!sequence.guide) sequence.guide.emplace(*mask_cache_, sequence.sampler.spec().grammar);
        sequence.guide->prepare(row, sequence.sampler,
                                std::span(masks_).subspan(place * words, words), budget, result);
      });
    }
    left = std::clamp<std::int64_t>(budget, 0, left);
    sequence.steps_sat_out = result.sat_out ? sequence.steps_sat_out + 1 : 0;
  }
}

void Executor::forward(std::vector<PlanRow>& rows, const std::vector<RowResult>& results) {
  std::vector<ForwardRow> batch;
  batch.reserve(rows.size());
  for (std::size_t index = 0; index < rows.size(); ++index) {
    PlanRow& row = rows[index];
    check(row.draft_count == 0 || is_guided(row),
          "a row holds only drafts that the executor proposed");
    if (results[index].sat_out) continue;
    if (row.tokens.empty()) row.tokens = {sequences_.at(row.id).sampler.last_token()};
    batch.push_back({row.tokens, row.first_position, row.pages, row.output_count});
  }
  if (!batch.empty()) backend_->forward(batch);
}

void Executor::sample(const std::vector<PlanRow>& rows, std::vector<RowResult>& results) {
  std::vector<SampleJob> jobs;
  std::vector<std::size_t> first_jobs;
  int next_output = 0;
  for (std::size_t index = 0; index < rows.size(); ++index) {
    const PlanRow& row = rows[index];
    first_jobs.push_back(jobs.size());
    if (results[index].sat_out) continue;
    int output = std::exchange(next_output, next_output + row.output_count);
    if (results[index].end == SequenceEnd::failed) continue;
    auto& [sampler, guide, steps_sat_out] = sequences_.at(row.id);
    for (const TokenId token : row.scored) jobs.push_back(sampler.score_job(output++, token));
    if (row.samples && guide) {
      guide->add_jobs(row, next_output - 1, sampler, jobs);
    } else if (row.samples) {
      jobs.push_back(sampler.pick_job(next_output - 1));
    }
  }
  first_jobs.push_back(jobs.size());
  std::vector<SampleResult> samples;
  if (!jobs.empty()) samples = backend_->sample(jobs);
  check(samples.size() == jobs.size(), "each job has a result");

  for (std::size_t index = 0; index < rows.size(); ++index) {
    if (results[index].sat_out || results[index].end == SequenceEnd::failed) continue;
    const std::size_t count = first_jobs[index + 1] - first_jobs[index];
    take_samples(rows[index], std::span(samples).subspan(first_jobs[index], count), results[index]);
  }
}

void Executor::take_samples(const PlanRow& row, std::span<SampleResult> samples,
                            RowResult& result) {
  for (SampleResult& sample : samples) {
    if (!sample) return result.fail(Fault::nothing_to_pick);
    const bool scores_prompt = result.prompt_scores.size() < row.scored.size();
    (scores_prompt ? result.prompt_scores : result.tokens).push_back(std::move(*sample));
  }
  if (!row.samples) return;
  SequenceState& sequence = sequences_.at(row.id);
  if (!sequence.guide) return sequence.sampler.accept(result.tokens.back().token);
  run_grammar(result, [&] { sequence.guide->finish(row, sequence.sampler, result); });
}

}  // namespace troupe
