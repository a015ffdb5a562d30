#include "gpu/sampling/blocks.hpp"

#include <algorithm>
#include <array>

// Wider vectors gain little here, and every target is compiled separately.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3 | HWY_AVX3_DL)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gpu/sampling/blocks.cpp"
#include <hwy/foreach_target.h>
// These must follow foreach_target.h.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace troupe::sampling::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, 8>;
using Block = std::array<float, block_size>;

/// A block's logits. A short last block is copied to `spare` and filled with its last logit.
HWY_INLINE const float* whole_block(std::span<const float> logits, std::size_t block,
                                    Block& spare) {
  const std::span<const float> rest = logits.subspan(block * block_size);
  if (rest.size() >= block_size) return rest.data();
  std::fill(std::copy(rest.begin(), rest.end(), spare.begin()), spare.end(), rest.back());
  return spare.data();
}

bool find_maxima(std::span<const float> logits, std::span<float> maxima) {
  const Floats d;
  Block spare;
  auto faults = hn::Zero(d);  // x - x is zero for a finite x, and NaN otherwise.
  for (std::size_t block = 0; block < maxima.size(); ++block) {
    const float* source = whole_block(logits, block, spare);
    auto highest = hn::LoadU(d, source);
    for (std::size_t i = 0; i < block_size; i += hn::Lanes(d)) {
      const auto x = hn::LoadU(d, source + i);
      highest = hn::Max(highest, x);
      faults = hn::Or(faults, hn::Sub(x, x));
    }
    maxima[block] = hn::GetLane(hn::MaxOfLanes(d, highest));
  }
  return hn::AllTrue(d, hn::Eq(faults, hn::Zero(d)));
}

/// Writes a block's weights and returns their sum.
float weigh_block(std::span<const float> logits, std::size_t block, const Weighting& weighting,
                  float* HWY_RESTRICT weights) {
  const Floats d;
  const hn::RebindToSigned<Floats> ids;
  Block spare;
  const float* source = whole_block(logits, block, spare);
  const auto peak = hn::Set(d, weighting.peak);
  const auto scale = hn::Set(d, weighting.scale);
  const auto lowest_exponent = hn::Set(d, -80);  // Denormal numbers are slow.
  for (std::size_t i = 0; i < block_size; i += hn::Lanes(d)) {
    const auto exponent = hn::Mul(hn::Sub(hn::LoadU(d, source + i), peak), scale);
    hn::StoreU(hn::Exp(d, hn::Max(exponent, lowest_exponent)), d, weights + i);
  }

  const std::size_t first = block * block_size;
  if (source == spare.data()) std::fill(weights + (logits.size() - first), weights + block_size, 0);
  const auto cut_logit = hn::Set(d, weighting.cut.logit);
  const auto cut_token = hn::Set(ids, weighting.cut.token);
  auto tokens = hn::Iota(ids, static_cast<TokenId>(first));
  auto sum = hn::Zero(d);
  for (std::size_t i = 0; i < block_size; i += hn::Lanes(d)) {
    const auto x = hn::LoadU(d, source + i);
    const auto wins_tie = hn::RebindMask(d, hn::Lt(tokens, cut_token));
    const auto kept = hn::Or(hn::Gt(x, cut_logit), hn::And(hn::Eq(x, cut_logit), wins_tie));
    const auto weight = hn::IfThenElseZero(kept, hn::LoadU(d, weights + i));
    hn::StoreU(weight, d, weights + i);
    sum = hn::Add(sum, weight);
    tokens = hn::Add(tokens, hn::Set(ids, static_cast<TokenId>(hn::Lanes(d))));
  }
  return hn::GetLane(hn::SumOfLanes(d, sum));
}

}  // namespace troupe::sampling::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::sampling {

HWY_EXPORT(find_maxima);
HWY_EXPORT(weigh_block);

bool find_maxima(std::span<const float> logits, std::span<float> maxima) {
  return HWY_DYNAMIC_DISPATCH(find_maxima)(logits, maxima);
}

void find_masses(std::span<const float> logits, std::span<const float> maxima,
                 const Weighting& weighting, std::span<float> masses) {
  std::array<float, block_size> weights;
  for (std::size_t block = 0; block < maxima.size(); ++block) {
    const Rank best_possible{maxima[block], static_cast<TokenId>(block * block_size)};
    masses[block] = 0;
    if (best_possible < weighting.cut) {
      masses[block] = HWY_DYNAMIC_DISPATCH(weigh_block)(logits, block, weighting, weights.data());
    }
  }
}

void find_weights(std::span<const float> logits, std::size_t block, const Weighting& weighting,
                  std::span<float, block_size> weights) {
  HWY_DYNAMIC_DISPATCH(weigh_block)(logits, block, weighting, weights.data());
}

}  // namespace troupe::sampling
#endif
