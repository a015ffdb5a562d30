#include "actors/scheduler/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace troupe {
namespace {

// About so many tokens' arithmetic takes as long as reading the weights once.
constexpr double cpu_tokens_per_read = 6;
constexpr double gpu_tokens_per_read = 100;

constexpr int quick_learning_steps = 8;
constexpr double settled_learning_rate = 0.25;
constexpr double settled_max_surprise = 2;  // One descheduled step must not upset the prices.
constexpr double min_price_seconds = 1e-15;

}  // namespace

Work Work::of_row(int first_position, int tokens, int outputs) {
  return {.tokens = static_cast<double>(tokens),
          .outputs = static_cast<double>(outputs),
          .context_tokens = static_cast<double>(first_position + tokens),
          .token_pairs = tokens * (first_position + (tokens + 1) / 2.0)};
}

Work Work::operator+(const Work& other) const {
  return {tokens + other.tokens, outputs + other.outputs, context_tokens + other.context_tokens,
          token_pairs + other.token_pairs};
}

Work Work::operator-(const Work& other) const {
  return {tokens - other.tokens, outputs - other.outputs, context_tokens - other.context_tokens,
          token_pairs - other.token_pairs};
}

CostModel::CostModel(const DeviceReport& device, bool is_gpu) {
  const double usual_rate = is_gpu ? 1e12 : 20e9;
  const double rate = device.read_bytes_per_second > 0 ? device.read_bytes_per_second : usual_rate;
  const double weights = std::max(1e-6, static_cast<double>(device.weight_bytes_per_step) / rate);
  const double kv = std::max(1e-12, static_cast<double>(device.kv_bytes_per_token) / rate);
  const double arithmetic = 1 / (is_gpu ? gpu_tokens_per_read : cpu_tokens_per_read);
  prices_ = {weights, weights * arithmetic, 0.15 * weights * arithmetic, kv, 3 * kv * arithmetic};
}

CostModel::Terms CostModel::terms(const Work& work) const {
  return {prices_[0], prices_[1] * work.tokens, prices_[2] * work.outputs,
          prices_[3] * work.context_tokens, prices_[4] * work.token_pairs};
}

double CostModel::step_seconds(const Work& work) const {
  const Terms parts = terms(work);
  return std::accumulate(parts.begin(), parts.end(), 0.0);
}

double CostModel::added_seconds(const Work& work) const {
  return step_seconds(work) - prices_[0];
}

// Each price is scaled by the error in proportion to its share of the prediction. Prices stay
// positive, and a long run of decoding leaves what was learnt about prompts nearly alone, which a
// least-squares fit over recent steps would forget.
void CostModel::observe(const Work& work, Duration took) {
  if (took <= Duration::zero()) return;
  const double predicted = step_seconds(work);
  double error = std::log(to_seconds(took) / predicted);
  if (observed_steps_ < quick_learning_steps) {
    ++observed_steps_;
  } else {
    const double limit = std::log(settled_max_surprise);
    error = settled_learning_rate * std::clamp(error, -limit, limit);
  }
  Terms shares = terms(work);
  for (double& share : shares) share /= predicted;
  const double norm = std::inner_product(shares.begin(), shares.end(), shares.begin(), 0.0);
  // The first error is mostly the guess's scale, which all prices share.
  const bool first = observed_steps_ == 1;
  for (std::size_t kind = 0; kind < prices_.size(); ++kind) {
    const double exponent = first ? error : error * shares[kind] / norm;
    prices_[kind] = std::max(min_price_seconds, prices_[kind] * std::exp(exponent));
  }
}

}  // namespace troupe
