#pragma once

#include <span>
#include <vector>

#include "gpu/cuda/context.hpp"
#include "gpu/sampling/sample_job.hpp"

namespace troupe::cuda {

/// `sample_logits` on the device: only tokens and their logprobs come back. A round is `begin`, any
/// number of `add`, `end`, and then `results`. Only the constructor allocates.
class Sampler {
 public:
  /// A job, and where its logits and its result are.
  struct Task {
    const SampleJob* job = nullptr;
    int row = 0;     // Of the logits. Several tasks may share one.
    int number = 0;  // In the round.
  };

  Sampler(Context& context, int vocab_size, int max_jobs);
  ~Sampler();

  /// The most that one job stages.
  static std::size_t staging_bytes(int vocab_size);

  void begin(int job_count);
  /// `logits` is F32, and is not changed. It submits the batch whenever the staging is full.
  void add(Values logits, std::span<const Task> tasks);
  /// Submits the batch, also when there were no jobs.
  void end();

  /// Waits for the work before `end`, and not for what was submitted since.
  std::vector<SampleResult> results();

  /// On the device: each job's token, or 0 where it failed. The address never changes.
  const TokenId* picks() const;
};

}  // namespace troupe::cuda
