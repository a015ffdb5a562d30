#pragma once

#include <future>
#include <memory>
#include <unordered_map>

#include "actors/executor/guide.hpp"
#include "actors/executor/sampler_state.hpp"
#include "actors/step.hpp"
#include "gpu/backend.hpp"
#include "metrics/clock.hpp"

namespace troupe {

struct MaskOptions {
  std::shared_ptr<const Tokenizer> tokenizer;
  std::size_t cache_bytes = 0;
  std::int64_t step_budget = 0;  // For masks that are not cached, in the matcher's units.
};

/// Runs steps on a back end, and keeps each sequence's sampler and matcher between them.
class Executor {
 public:
  Executor(std::unique_ptr<Backend> backend, std::shared_ptr<const Clock> clock,
           const MaskOptions& masks);

  StepResult run(StepPlan plan);

 private:
  struct SequenceState {
    SamplerState sampler;
    std::optional<Guide> guide;  // From its first row that samples.
    int steps_sat_out = 0;       // Since it last had a mask.
  };

  bool is_guided(const PlanRow& row) const;
  void prepare_masks(const std::vector<PlanRow>& rows, std::vector<RowResult>& results);
  void forward(std::vector<PlanRow>& rows, const std::vector<RowResult>& results);
  void sample(const std::vector<PlanRow>& rows, std::vector<RowResult>& results);
  void take_samples(const PlanRow& row, std::span<SampleResult> samples, RowResult& result);
  template <class Body>
  void run_grammar(RowResult& result, const Body& body);

  std::unique_ptr<Backend> backend_;
  std::shared_ptr<const Clock> clock_;
  std::int64_t step_budget_;
  std::shared_future<std::shared_ptr<grammar::MaskCache>> coming_mask_cache_;
  std::shared_ptr<grammar::MaskCache> mask_cache_;  // From the first row that needs it.
  std::vector<std::uint64_t> masks_;                // Of this step's guided rows.
  std::unordered_map<SequenceId, SequenceState> sequences_;
};

}  // namespace troupe
