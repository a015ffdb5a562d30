#pragma once

#include <memory>
#include <unordered_map>

#include "actors/executor/sampler_state.hpp"
#include "actors/step.hpp"
#include "gpu/backend.hpp"
#include "metrics/clock.hpp"

namespace troupe {

/// Runs steps on a back end, and keeps each sequence's sampler between them.
class Executor {
 public:
  Executor(std::unique_ptr<Backend> backend, std::shared_ptr<const Clock> clock);

  StepResult run(StepPlan plan);

 private:
  void forward(std::vector<PlanRow>& rows);
  std::vector<RowResult> sample(const std::vector<PlanRow>& rows);

  std::unique_ptr<Backend> backend_;
  std::shared_ptr<const Clock> clock_;
  std::unordered_map<SequenceId, SamplerState> samplers_;
};

}  // namespace troupe
