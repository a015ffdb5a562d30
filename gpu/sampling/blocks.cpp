#include "gpu/sampling/blocks.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

// Wider vectors gain little here, and every target is compiled separately.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3 | HWY_AVX3_DL)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gpu/sampling/blocks.cpp"
#include <hwy/foreach_target.h>
// This must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace troupe::sampling::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, 8>;
using Block = std::array<float, block_size>;

bool find_maxima(std::span<const float> logits, std::span<float> maxima) {
  const Floats d;
  Block spare;
  auto faults = hn::Zero(d);  // x - x is zero for a finite x, and NaN otherwise.
  for (std::size_t block = 0; block < maxima.size(); ++block) {
    const std::span<const float> rest = logits.subspan(block * block_size);
    const float* source = rest.data();
    if (rest.size() < block_size) {
      std::fill(std::copy(rest.begin(), rest.end(), spare.begin()), spare.end(), rest.back());
      source = spare.data();
    }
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

/// 2^x for x from -120 to 0, within two parts in ten million. Highway's Exp covers every input
/// and takes about twice as long.
HWY_INLINE hn::Vec<Floats> exp2(hn::Vec<Floats> x) {
  const Floats d;
  const hn::RebindToSigned<Floats> bits;
  const auto magic =
      hn::Set(d, 0x1.8p23F);  // Adding it leaves the nearest integer in the low bits.
  const auto shifted = hn::Add(x, magic);
  const auto fraction = hn::Sub(x, hn::Sub(shifted, magic));
  // A minimax fit on [-1/2, 1/2] that is exact at 0.
  auto power = hn::MulAdd(hn::Set(d, 0.00132647424F), fraction, hn::Set(d, 0.00967151765F));
  power = hn::MulAdd(power, fraction, hn::Set(d, 0.0555073358F));
  power = hn::MulAdd(power, fraction, hn::Set(d, 0.240222424F));
  power = hn::MulAdd(power, fraction, hn::Set(d, 0.693147004F));
  power = hn::MulAdd(power, fraction, hn::Set(d, 1));
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(bits, shifted));
  return hn::BitCast(d, hn::Add(hn::BitCast(bits, power), exponent));
}

/// Writes a block's weights and returns their sum.
float weigh_block(std::span<const float> logits, std::size_t block, const Weighting& weighting,
                  float* HWY_RESTRICT weights) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const std::size_t first = block * block_size;
  const auto cut_token = static_cast<std::size_t>(weighting.cut.token);
  const float* source = logits.data() + first;
  float lowest = weighting.cut.logit;
  Block spare;
  if (first + block_size > logits.size() || block == cut_token / block_size) {
    // These two blocks are cut token by token, so that one comparison serves all the others.
    for (std::size_t i = 0; i < block_size; ++i) {
      const bool kept = first + i < logits.size() &&
                        Rank{source[i], static_cast<TokenId>(first + i)} < weighting.cut;
      spare[i] = kept ? source[i] : -infinity;
    }
    source = spare.data();
  } else if (first > cut_token) {
    lowest = std::nextafter(lowest, infinity);
  }

  const Floats d;
  const auto peak = hn::Set(d, weighting.peak);
  const auto scale = hn::Set(d, weighting.scale * std::numbers::log2e_v<float>);
  const auto lowest_exponent = hn::Set(d, -120);
  auto sum = hn::Zero(d);
  for (std::size_t i = 0; i < block_size; i += hn::Lanes(d)) {
    const auto x = hn::LoadU(d, source + i);
    const auto exponent = hn::Max(hn::Mul(hn::Sub(x, peak), scale), lowest_exponent);
    const auto weight = hn::IfThenElseZero(hn::Ge(x, hn::Set(d, lowest)), exp2(exponent));
    hn::StoreU(weight, d, weights + i);
    sum = hn::Add(sum, weight);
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
