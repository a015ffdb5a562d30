#pragma once

#include <vector>

#include "gpu/cuda/budget.hpp"
#include "gpu/cuda/operations.hpp"
#include "gpu/cuda/sampler.hpp"
#include "gpu/decoder.hpp"

namespace troupe::cuda {

/// Once it is built, nothing allocates device memory, and only `finish_sampling` waits.
class CudaBackend final : public Backend {
 public:
  /// The capacity but for its pages, which depend on what memory is left.
  static Capacity plan_capacity(const ModelConfig& config, const BackendOptions& options);
  /// How many outputs go through the head at once.
  static int head_outputs(const Capacity& capacity);

  CudaBackend(const ModelHeaders& model, const BackendOptions& options, const MemoryBudget& budget);

  Capacity capacity() const override { return capacity_; }
  DeviceReport report() const override { return report_; }
  void forward(std::span<const ForwardRow> rows) override;
  std::vector<SampleResult> sample(std::span<const SampleJob> jobs) override;
  void start_sampling(std::span<const SampleJob> jobs) override;
  std::vector<SampleResult> finish_sampling() override { return sampler_.results(); }

  Stream::Counts counts() const { return context_.stream.counts(); }

 private:
  void add_blank_step(int tokens, int row_tokens);
  void run_largest_step();
  void capture_graphs();
  double measure_read_rate();

  Capacity capacity_;
  std::vector<int> buckets_;
  Context context_;
  Sampler sampler_;
  CudaOperations operations_;
  Weights weights_;
  Decoder decoder_;
  DeviceReport report_;
  PageId spare_page_ = 0;     // After the scheduler's pages.
  std::vector<int> outputs_;  // The decoder's numbers for the last step's outputs.
  int job_count_ = 0;         // Of the last sampling.
};

}  // namespace troupe::cuda
