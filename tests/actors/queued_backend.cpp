#include "tests/actors/queued_backend.hpp"

#include "actors/check.hpp"

namespace troupe::testing {

template <class Value>
void QueuedBackend::Step::keep(std::span<const Value>& values) {
  const auto copy = std::make_shared<std::vector<Value>>(values.begin(), values.end());
  copies.push_back(copy);
  values = *copy;
}

Capacity QueuedBackend::capacity() const {
  Capacity capacity = device_->capacity();
  capacity.steps_in_flight = 2;
  return capacity;
}

void QueuedBackend::forward(std::span<const ForwardRow> rows) {
  check(steps_.empty() || (steps_.size() == 1 && steps_.front().jobs),
        "a forward pass follows the sampling of the last one");
  check(!rows.empty() && std::ssize(rows) <= capacity().max_rows, "the rows fit the device");
  Step step{.rows = {rows.begin(), rows.end()}};
  for (ForwardRow& row : step.rows) {
    step.keep(row.tokens);
    step.keep(row.pages);
    if (!row.picked_by) continue;
    check(row.tokens.size() == 1 && !steps_.empty(), "a placeholder is one pick in flight");
    check(!steps_.front().jobs->at(*row.picked_by).given, "a placeholder names a job that picks");
  }
  steps_.push_back(std::move(step));
}

std::vector<SampleResult> QueuedBackend::sample(std::span<const SampleJob> /*jobs*/) {
  throw std::logic_error("sampling in one call would wait for the device");
}

void QueuedBackend::start_sampling(std::span<const SampleJob> jobs) {
  check(steps_.size() == 1 && !steps_.front().jobs, "sampling starts once, after the last ended");
  Step& step = steps_.front();
  for (SampleJob& job : step.jobs.emplace(jobs.begin(), jobs.end())) {
    step.keep(job.bias);
    step.keep(job.seen);
    step.keep(job.banned);
    step.keep(job.allowed);
    step.keep(job.stop_ids);
  }
}

std::vector<SampleResult> QueuedBackend::finish_sampling() {
  check(!steps_.empty() && steps_.front().jobs, "sampling has started");
  Step step = std::move(steps_.front());
  steps_.pop_front();
  for (ForwardRow& row : step.rows) {
    if (!row.picked_by) continue;
    const TokenId picked = last_results_.at(*row.picked_by).value_or(SampledToken{}).token;
    row.tokens = std::span(&picked, 1);
    step.keep(row.tokens);
    row.picked_by.reset();
  }
  device_->forward(step.rows);
  return last_results_ = device_->sample(*step.jobs);
}

}  // namespace troupe::testing
