#pragma once

#include <deque>
#include <memory>

#include "gpu/backend.hpp"

namespace troupe::testing {

/// Gives a back end two steps in flight. It computes nothing until `finish_sampling`, from copies
/// of what it was given, and throws at any call that the contract does not allow.
class QueuedBackend : public Backend {
 public:
  explicit QueuedBackend(std::unique_ptr<Backend> device) : device_(std::move(device)) {}

  Capacity capacity() const override;
  DeviceReport report() const override { return device_->report(); }
  void forward(std::span<const ForwardRow> rows) override;
  std::vector<SampleResult> sample(std::span<const SampleJob> jobs) override;
  void start_sampling(std::span<const SampleJob> jobs) override;
  std::vector<SampleResult> finish_sampling() override;

 private:
  struct Step {
    std::vector<ForwardRow> rows;
    std::optional<std::vector<SampleJob>> jobs;
    std::vector<std::shared_ptr<const void>> copies;  // What their spans point to.

    template <class Value>
    void keep(std::span<const Value>& values);
  };

  std::unique_ptr<Backend> device_;
  std::deque<Step> steps_;
  std::vector<SampleResult> last_results_;
};

}  // namespace troupe::testing
