#pragma once

#include <memory>

#include "gpu/cpu/thread_pool.hpp"
#include "gpu/decoder.hpp"
#include "gpu/load_backend.hpp"
#include "gpu/model/checkpoint.hpp"

namespace troupe::cpu {

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Checkpoint& checkpoint, const ModelConfig& config, const BackendOptions& options,
             const std::string& why_no_gpu = {});

  Capacity capacity() const override { return capacity_; }
  DeviceReport report() const override { return report_; }
  void forward(std::span<const ForwardRow> rows) override { decoder_.forward(rows); }
  std::vector<SampleResult> sample(std::span<const SampleJob> jobs) override;

  Decoder& decoder() { return decoder_; }

 private:
  void fill_report();
  /// Answers the jobs in `order`. With `wanted`, the head may skip all other tokens.
  void sample_group(std::span<const SampleJob> jobs, std::vector<int> order, TokenMask wanted,
                    std::span<SampleResult> results);

  DeviceReport report_;
  ThreadPool pool_;
  Quant quant_;
  std::unique_ptr<Operations> operations_;
  Weights weights_;
  Capacity capacity_;
  Decoder decoder_;
  // A copy for each thread: jobs may share an output, and the sampler writes to its logits.
  std::vector<std::vector<float>> job_logits_;
};

}  // namespace troupe::cpu
