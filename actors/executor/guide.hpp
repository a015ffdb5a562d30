#pragma once

#include <deque>
#include <vector>

#include "actors/executor/sampler_state.hpp"
#include "actors/step.hpp"
#include "text/grammar/matcher.hpp"

namespace troupe {

/// Keeps one sequence inside its grammar. Which tokens are forced depends only on the output so
/// far; a row's limits decide only how many of them it hands out.
/// A row that samples goes through `prepare`, and if that succeeds, `add_jobs` and `finish`.
class Guide {
 public:
  /// Forced tokens are computed beside other sequences' rows, so a step takes only this many.
  static constexpr int max_forced_per_step = 16;

  Guide(grammar::MaskCache& cache, std::shared_ptr<const grammar::Grammar> grammar);

  /// Before the forward pass: fills `mask` if the row will pick a token. The mask must last until
  /// the row is sampled. Sets `sat_out`, or the `end` of a sequence that cannot go on.
  void prepare(const PlanRow& row, const SamplerState& sampler, grammar::MaskWords mask,
               std::int64_t& budget, RowResult& result);

  /// `last_output` is the number of the row's last output.
  void add_jobs(const PlanRow& row, int last_output, SamplerState& sampler,
                std::vector<SampleJob>& jobs);

  /// `result.tokens` holds the jobs' answers, and gains what the grammar forces after them.
  void finish(const PlanRow& row, SamplerState& sampler, RowResult& result);

 private:
  void apply_stop_ids(const SamplingSpec& spec, grammar::MaskWords mask) const;
  void follow_pick(SamplerState& sampler, RowResult& result);
  void find_forced();
  TokenId take_forced(SamplerState& sampler);

  grammar::Matcher matcher_;
  /// The matcher has accepted these, and the sequence has not. They are either all that is forced,
  /// or more than a step takes.
  std::deque<TokenId> forced_;
  bool may_force_more_ = true;
  // Of the row at hand.
  TokenMask mask_;  // Empty if it picks nothing.
  bool may_stop_ = false;
};

}  // namespace troupe
