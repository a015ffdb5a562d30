#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "gpu/sampling/sample_job.hpp"
#include "text/token.hpp"

namespace troupe {

using PageId = std::int32_t;

struct Capacity {
  int vocab_size = 0;
  int page_tokens = 0;
  int page_count = 0;       // Pages are numbered from 0.
  int max_positions = 0;    // No row reaches past this.
  int max_step_tokens = 0;  // Over all rows of a step.
  int steps_in_flight = 1;  // With 2, `forward` and `start_sampling` only queue their work.
  int max_rows = 65536;     // Of a step.
};

/// For the start-up report and for notes.
struct DeviceReport {
  std::string device;           // "CPU, 2 threads"
  std::string instruction_set;  // "AVX2"
  std::string weight_format;    // "BF16", "Q8"
  std::int64_t weight_bytes = 0;
  std::int64_t weight_bytes_per_step = 0;  // Read for one decoded token: no embedding table.
  std::int64_t kv_bytes_per_token = 0;
  double read_bytes_per_second = 0;  // Measured at start-up; 0 when unknown.
  std::vector<std::string> warnings;
  std::string why_no_gpu;  // When the device was left to Troupe, and it took the CPU.
};

/// Consecutive tokens of one sequence. Position p lives in page `pages[p / page_tokens]`.
struct ForwardRow {
  std::span<const TokenId> tokens;
  int first_position = 0;
  std::span<const PageId> pages;
  int output_count = 0;  // The last this many tokens give an output that `sample` can use.
  /// With two steps in flight: the row's one token is a placeholder for the pick of this job of the
  /// last `start_sampling`, whose results may still be on their way.
  std::optional<int> picked_by;
};

/// A model on a device, driven a whole step at a time by one thread.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Capacity capacity() const = 0;
  virtual DeviceReport report() const = 0;

  /// Writes the rows' keys and values. Outputs are numbered in row order, then token order.
  virtual void forward(std::span<const ForwardRow> rows) = 0;

  /// Runs the output head on outputs of the last `forward`; one result for each job.
  virtual std::vector<SampleResult> sample(std::span<const SampleJob> jobs) = 0;

  /// `sample` in two halves, between which one `forward` may come. The jobs need not outlive the
  /// first. The second waits until the device has done the step, even if it had no jobs.
  virtual void start_sampling(std::span<const SampleJob> jobs) { samples_ = sample(jobs); }
  virtual std::vector<SampleResult> finish_sampling() { return std::exchange(samples_, {}); }

 private:
  std::vector<SampleResult> samples_;
};

}  // namespace troupe
