#pragma once

#include <list>
#include <unordered_map>
#include <vector>

#include "actors/step.hpp"

namespace troupe {

/// All that one sequence's next pick depends on, beside the logits.
class SamplerState {
 public:
  explicit SamplerState(StartedSequence started);

  /// What penalties will have seen after each guess.
  using Scratch = std::list<std::vector<SeenToken>>;

  /// The next pick, and one after each guess as if it had been picked. The jobs point into
  /// `scratch`, and into this object until the next `accept`.
  void add_pick_jobs(int first_output, std::span<const TokenId> guesses, Scratch& scratch,
                     std::vector<SampleJob>& jobs) const;
  SampleJob score_job(int output, TokenId given) const;

  void accept(TokenId token);
  TokenId last_token() const { return last_token_; }
  int generated() const { return generated_; }
  const SamplingSpec& spec() const { return spec_; }

 private:
  SampleJob pick_job(int output, int position, std::span<const SeenToken> seen) const;
  SeenToken& seen(TokenId token);

  SamplingSpec spec_;
  bool penalised_ = false;
  std::vector<SeenToken> seen_;
  std::unordered_map<TokenId, std::size_t> seen_index_;
  int generated_ = 0;
  TokenId last_token_ = 0;
};

}  // namespace troupe
