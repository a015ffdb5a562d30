#include "gpu/sampling/sampler.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "gpu/sampling/blocks.hpp"
#include "gpu/sampling/rules.hpp"

namespace troupe {
namespace {

using sampling::banned_logit;
using sampling::block_size;
using sampling::past_all_ids;
using sampling::Rank;
using sampling::to_finite_float;
using sampling::uniform;
using sampling::Weighting;

double total(std::span<const float> weights) {
  return std::accumulate(weights.begin(), weights.end(), 0.0);
}

/// The entry on which `point` falls when the weights are laid end to end; `point` becomes the
/// distance into it. Rounding never leads to an entry without weight.
std::size_t locate(std::span<const float> weights, double& point) {
  std::size_t last = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] == 0) continue;
    if (point < weights[i]) return i;
    point -= weights[i];
    last = i;
  }
  point += weights[last];
  return last;
}

/// Copies the logits, and bans those that are not allowed. Of each word, only the rarer kind of
/// bit is visited.
void copy_allowed(std::span<const float> logits, TokenMask allowed, std::span<float> out) {
  for (std::size_t first = 0; first < logits.size(); first += 64) {
    const std::size_t count = std::min<std::size_t>(64, logits.size() - first);
    const std::uint64_t inside = ~std::uint64_t{0} >> (64 - count);
    const std::uint64_t word = allowed[first / 64] & inside;
    if (std::popcount(word) > 32) {
      std::copy_n(&logits[first], count, &out[first]);
      for (std::uint64_t rest = ~word & inside; rest != 0; rest &= rest - 1) {
        out[first + std::countr_zero(rest)] = banned_logit;
      }
    } else {
      std::fill_n(&out[first], count, banned_logit);
      for (std::uint64_t rest = word; rest != 0; rest &= rest - 1) {
        out[first + std::countr_zero(rest)] = logits[first + std::countr_zero(rest)];
      }
    }
  }
}

/// Holds the buffers that one thread reuses from call to call.
class Sampler {
 public:
  SampleResult sample(std::span<float> logits, const SampleJob& job) {
    logits_ = logits;
    maxima_.resize((logits.size() + block_size - 1) / block_size);
    masses_.resize(maxima_.size());
    if (logits.empty() || !sampling::find_maxima(logits_, maxima_)) return std::nullopt;

    const std::optional<TokenId> token = job.given ? job.given : pick_adjusted(job);
    if (!token) return std::nullopt;
    SampledToken result{.token = *token};
    const bool stops = std::ranges::find(job.stop_ids, *token) != job.stop_ids.end();
    if (job.given || job.top_logprobs || stops) add_logprobs(job.top_logprobs.value_or(0), result);
    return result;
  }

 private:
  /// Adjusts in place and undoes it, because logprobs are of the raw logits.
  std::optional<TokenId> pick_adjusted(const SampleJob& job) {
    originals_.clear();
    adjust(job);
    if (originals_.empty() && job.allowed.empty()) return pick(job);
    const std::span<float> whole = logits_;
    if (!job.allowed.empty()) {
      masked_.resize(whole.size());
      copy_allowed(whole, job.allowed, masked_);
      logits_ = masked_;
    }
    raw_maxima_ = maxima_;
    sampling::find_maxima(logits_, maxima_);
    const std::optional<TokenId> token = pick(job);
    logits_ = whole;
    for (auto original = originals_.rbegin(); original != originals_.rend(); ++original) {
      logits_[original->token] = original->logit;
    }
    maxima_.swap(raw_maxima_);
    return token;
  }

  void adjust(const SampleJob& job) {
    const auto set = [this](TokenId token, float logit) {
      originals_.push_back({logits_[token], token});
      logits_[token] = logit;
    };
    for (const auto [token, bias] : job.bias) set(token, sampling::add_bias(logits_[token], bias));
    for (const auto [token, output_count] : job.seen) {
      set(token, sampling::penalize(logits_[token], output_count, job.params));
    }
    for (const TokenId token : job.banned) set(token, banned_logit);
  }

  std::optional<TokenId> pick(const SampleJob& job) {
    const SamplingParams& params = job.params;
    const Rank best = first();
    if (best.logit == banned_logit) return std::nullopt;
    if (sampling::is_greedy(params)) return best.token;

    Weighting weighting = weigh(best.logit, params.temperature, params.min_p);
    if (params.top_k > 0 && static_cast<std::size_t>(params.top_k) < logits_.size()) {
      const Rank last = leaders(params.top_k).back();
      weighting.cut = std::min(weighting.cut, Rank{last.logit, last.token + 1});
    }

    // Top-p by rejection, which needs no sort. A token is in the nucleus when the mass before it is
    // under the bound. One that is not rules out all behind it too, so the next draw is among those
    // before it. That takes at most 1 + ln(1 / top_p) rounds on average.
    double mass = measure(weighting);
    const double bound = params.top_p * mass;
    for (std::uint64_t round = 0;; ++round) {
      const TokenId token = draw(weighting, uniform(job.random, round) * mass);
      if (params.top_p >= 1 || token == best.token) return token;
      weighting.cut = {logits_[token], token};
      mass = measure(weighting);
      if (mass < bound) return token;
    }
  }

  static Weighting weigh(float peak, double temperature, double min_p) {
    const auto [scale, reach] = sampling::temper(temperature, min_p);
    return {.peak = peak, .scale = scale, .cut = {to_finite_float(peak + reach), past_all_ids}};
  }

  /// Fills `masses_` and returns their total.
  double measure(const Weighting& weighting) {
    sampling::find_masses(logits_, maxima_, weighting, masses_);
    return total(masses_);
  }

  /// `masses_` are those of this weighting, and `point` is below their total.
  TokenId draw(const Weighting& weighting, double point) const {
    const std::size_t block = locate(masses_, point);
    std::array<float, block_size> weights;
    sampling::find_weights(logits_, block, weighting, weights);
    return static_cast<TokenId>(block * block_size + locate(weights, point));
  }

  Rank first() const {
    const auto peak = std::ranges::max_element(maxima_);
    const auto block = logits_.subspan((peak - maxima_.begin()) * block_size);
    return {*peak, static_cast<TokenId>(&*std::ranges::find(block, *peak) - logits_.data())};
  }

  /// The first `count` tokens (1 up to all), of which only the last is in its place.
  std::span<Rank> leaders(std::size_t count) {
    const auto select = [this, count] {
      const auto last = ranks_.begin() + static_cast<std::ptrdiff_t>(count - 1);
      std::nth_element(ranks_.begin(), last, ranks_.end());
      return *last;
    };
    // The best `count` blocks hold at least `count` tokens that rank before `cut`.
    Rank cut{banned_logit, past_all_ids};
    if (count < maxima_.size()) {
      ranks_.clear();
      for (std::size_t block = 0; block < maxima_.size(); ++block) {
        ranks_.push_back({maxima_[block], static_cast<TokenId>((block + 1) * block_size)});
      }
      cut = select();
    }
    ranks_.clear();
    for (std::size_t block = 0; block < maxima_.size(); ++block) {
      if (!(Rank{maxima_[block], static_cast<TokenId>(block * block_size)} < cut)) continue;
      const std::size_t end = std::min((block + 1) * block_size, logits_.size());
      for (std::size_t i = block * block_size; i < end; ++i) {
        const Rank rank{logits_[i], static_cast<TokenId>(i)};
        if (rank < cut) ranks_.push_back(rank);
      }
      if (ranks_.size() >= 2 * count) {
        cut = select();
        ranks_.resize(count);
      }
    }
    select();
    return std::span(ranks_).first(count);
  }

  void add_logprobs(int alternatives, SampledToken& result) {
    const float peak = first().logit;
    const double log_mass = std::log(measure(weigh(peak, 1, 0)));
    const auto logprob = [&](double logit) { return to_finite_float(logit - peak - log_mass); };
    result.logprob = logprob(logits_[result.token]);
    if (alternatives <= 0) return;
    const std::span<Rank> top = leaders(std::min<std::size_t>(alternatives, logits_.size()));
    std::sort(top.begin(), top.end());
    for (const Rank& rank : top) result.top.push_back({rank.token, logprob(rank.logit)});
  }

  std::span<float> logits_;
  std::vector<float> maxima_;      // By block.
  std::vector<float> raw_maxima_;  // While `maxima_` are those of adjusted logits.
  std::vector<float> masses_;      // By block.
  std::vector<float> masked_;
  std::vector<Rank> originals_;  // What `adjust` replaced, in order.
  std::vector<Rank> ranks_;
};

}  // namespace

SampleResult sample_logits(std::span<float> logits, const SampleJob& job) {
  thread_local Sampler sampler;
  return sampler.sample(logits, job);
}

}  // namespace troupe
