#pragma once

#include <unordered_map>
#include <vector>

#include "actors/step.hpp"

namespace troupe {

/// All that one sequence's next pick depends on, beside the logits.
class SamplerState {
 public:
  explicit SamplerState(StartedSequence started);

  /// The jobs point into this object, until the next `accept`.
  SampleJob pick_job(int output) const;
  SampleJob score_job(int output, TokenId given) const;

  void accept(TokenId token);
  TokenId last_token() const { return last_token_; }
  int generated() const { return generated_; }
  const SamplingSpec& spec() const { return spec_; }

 private:
  SeenToken& seen(TokenId token);

  SamplingSpec spec_;
  bool penalised_ = false;
  std::vector<SeenToken> seen_;
  std::unordered_map<TokenId, std::size_t> seen_index_;
  int generated_ = 0;
  TokenId last_token_ = 0;
};

}  // namespace troupe
