#include "actors/executor/executor.hpp"

#include "actors/check.hpp"

namespace troupe {

Executor::Executor(std::unique_ptr<Backend> backend, std::shared_ptr<const Clock> clock)
    : backend_(std::move(backend)), clock_(std::move(clock)) {}

StepResult Executor::run(StepPlan plan) {
  StepResult result{.started_at = clock_->now()};
  for (const SequenceId id : plan.ended) samplers_.erase(id);
  for (StartedSequence& started : plan.started) {
    const SequenceId id = started.id;
    samplers_.emplace(id, SamplerState(std::move(started)));
  }
  forward(plan.rows);
  result.rows = sample(plan.rows);
  result.finished_at = clock_->now();
  return result;
}

void Executor::forward(std::vector<PlanRow>& rows) {
  std::vector<ForwardRow> batch;
  batch.reserve(rows.size());
  for (PlanRow& row : rows) {
    check(row.draft_count == 0, "a row holds only drafts that the executor proposed");
    if (row.tokens.empty()) row.tokens = {samplers_.at(row.id).last_token()};
    batch.push_back({row.tokens, row.first_position, row.pages, row.output_count});
  }
  backend_->forward(batch);
}

std::vector<RowResult> Executor::sample(const std::vector<PlanRow>& rows) {
  std::vector<SampleJob> jobs;
  int first_output = 0;
  for (const PlanRow& row : rows) {
    const SamplerState& sampler = samplers_.at(row.id);
    int output = first_output;
    for (const TokenId token : row.scored) jobs.push_back(sampler.score_job(output++, token));
    first_output += row.output_count;
    if (row.samples) jobs.push_back(sampler.pick_job(first_output - 1));
  }
  std::vector<SampleResult> samples;
  if (!jobs.empty()) samples = backend_->sample(jobs);
  check(samples.size() == jobs.size(), "each job has a result");

  std::vector<RowResult> results(rows.size());
  auto next = samples.begin();
  for (std::size_t index = 0; index < rows.size(); ++index) {
    RowResult& result = results[index];
    const auto take_into = [&](std::vector<SampledToken>& tokens) {
      if (*next) tokens.push_back(std::move(**next));
      result.failed |= !*next++;
    };
    for (std::size_t left = rows[index].scored.size(); left > 0; --left) {
      take_into(result.prompt_scores);
    }
    if (rows[index].samples) take_into(result.tokens);
    for (const SampledToken& picked : result.tokens) {
      samplers_.at(rows[index].id).accept(picked.token);
    }
  }
  return results;
}

}  // namespace troupe
