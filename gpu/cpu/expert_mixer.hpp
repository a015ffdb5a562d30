#pragma once

#include <vector>

#include "gpu/operations.hpp"

namespace troupe::cpu {

/// Runs each expert once, on the tokens that chose it. A token adds up its experts' results in the
/// order of their numbers, whatever the other tokens chose.
class ExpertMixer {
 public:
  /// `operations` has its buffers in ordinary memory.
  explicit ExpertMixer(Operations& operations) : operations_(operations) {}

  /// As `Operations::mix_experts`.
  void run(const Experts& experts, Activation activation, Activations in, Activations sum);

 private:
  struct Choosers {
    std::vector<int> tokens;
    std::vector<float> shares;
  };

  void route(const Experts& experts, Activations in);

  Operations& operations_;
  std::vector<Choosers> choosers_;  // For each expert.
  std::vector<float> scores_;
  std::vector<float> picked_;
  std::vector<float> inner_;
};

}  // namespace troupe::cpu
