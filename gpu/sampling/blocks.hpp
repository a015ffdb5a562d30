#pragma once

// The sampler's vector passes. Each sums up the logits block by block, so that the scalar code
// only looks at one number a block, and inside the few blocks that matter.

#include <cstddef>
#include <span>

#include "text/token.hpp"

namespace troupe::sampling {

inline constexpr std::size_t block_size = 128;

/// A place in the order of tokens: the higher logit comes first, then the lower id.
struct Rank {
  float logit = 0;
  TokenId token = 0;

  bool operator<(const Rank& other) const {
    return logit > other.logit || (logit == other.logit && token < other.token);
  }
};

/// Gives a token that ranks before `cut` the weight exp((logit - peak) * scale), and others none.
struct Weighting {
  float peak = 0;
  float scale = 1;
  Rank cut;
};

/// Writes each block's highest logit. False when a logit is NaN or infinite.
bool find_maxima(std::span<const float> logits, std::span<float> maxima);

/// Writes each block's total weight.
void find_masses(std::span<const float> logits, std::span<const float> maxima,
                 const Weighting& weighting, std::span<float> masses);

/// Writes the weights of one block's tokens; zero past the end of the vocabulary.
void find_weights(std::span<const float> logits, std::size_t block, const Weighting& weighting,
                  std::span<float, block_size> weights);

}  // namespace troupe::sampling
