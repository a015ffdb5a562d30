#include "gpu/model/rope.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <stdexcept>

#include "gpu/model/config_fields.hpp"
#include "text/json/parse.hpp"

namespace troupe {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

/// In single precision, as in training: far positions magnify the last bit.
std::vector<float> plain_frequencies(const RopeBase& base) {
  std::vector<float> frequencies;
  for (int i = 0; i < base.dims; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(base.dims);
    frequencies.push_back(1 / std::pow(static_cast<float>(base.theta), exponent));
  }
  return frequencies;
}

/// Between the frequency itself, when `kept` is 1, and the frequency slowed by `factor`.
float blend(float frequency, double kept, double factor) {
  return static_cast<float>(frequency * (kept + (1 - kept) / factor));
}

/// Slow rotations are stretched, fast ones kept, and those between blended.
void scale_as_llama3(const ConfigFields& scaling, double factor, int original, Rope& rope) {
  const double low = scaling.positive("low_freq_factor");
  const double high = scaling.positive("high_freq_factor");
  if (high < low) scaling.refuse("high_freq_factor", "it must be at least low_freq_factor");
  for (float& frequency : rope.frequencies) {
    const double turns = original * double{frequency} / full_turn;
    const double kept = turns <= low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
    frequency = blend(frequency, kept, factor);
  }
}

double yarn_magnitude(const ConfigFields& scaling, double factor) {
  const auto grown = [&](double rate) { return 1 + 0.1 * rate * std::log(std::max(factor, 1.0)); };
  const auto is_set = [&](const char* key) { return scaling.has(key) && scaling[key] != 0; };
  const double usual =
      is_set("mscale") && is_set("mscale_all_dim")
          ? grown(scaling.positive("mscale")) / grown(scaling.positive("mscale_all_dim"))
          : grown(1);
  // vLLM's attn_factor multiplies the usual value, and transformers' key replaces it.
  return scaling.positive("attention_factor", usual * scaling.positive("attn_factor", 1));
}

/// As llama3, but the blend goes by a pair's number.
void scale_as_yarn(const ConfigFields& scaling, const RopeBase& base, double factor, int original,
                   Rope& rope) {
  if (base.theta <= 1) scaling.refuse("factor", "YaRN needs a rope_theta above 1");
  if (scaling.positive("extrapolation_factor", 1) != 1) {
    scaling.refuse("extrapolation_factor", "only 1 is supported");
  }
  const auto pair_that_turns = [&](double turns) {
    return base.dims * std::log(original / (turns * full_turn)) / (2 * std::log(base.theta));
  };
  double low = pair_that_turns(scaling.positive("beta_fast", 32));
  double high = pair_that_turns(scaling.positive("beta_slow", 1));
  if (scaling.flag({"truncate", true})) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min<double>(high, base.dims - 1);
  const double span = high == low ? 0.001 : high - low;
  for (int pair = 0; pair < base.dims / 2; ++pair) {
    const double kept = 1 - std::clamp((pair - low) / span, 0.0, 1.0);
    rope.frequencies[pair] = blend(rope.frequencies[pair], kept, factor);
  }
  rope.magnitude = static_cast<float>(yarn_magnitude(scaling, factor));
}

void scale_as_longrope(const ConfigFields& scaling, double factor, int original, Rope& rope) {
  rope.long_frequencies = divided_by(scaling, "long_factor", rope.frequencies);
  rope.frequencies = divided_by(scaling, "short_factor", rope.frequencies);
  rope.short_positions = original;
  const double growth = std::log(std::max(factor, 1.0)) / std::log(std::max(original, 2));
  rope.magnitude = static_cast<float>(scaling.positive("attention_factor", std::sqrt(1 + growth)));
}

}  // namespace

void Rope::append_rotation(int position, int context, std::vector<float>& out) const {
  const bool is_long = !long_frequencies.empty() && context > short_positions;
  const std::vector<float>& chosen = is_long ? long_frequencies : frequencies;
  const auto at = static_cast<float>(position);
  for (const float frequency : chosen) out.push_back(std::cos(at * frequency) * magnitude);
  for (const float frequency : chosen) out.push_back(std::sin(at * frequency) * magnitude);
}

std::vector<float> divided_by(const ConfigFields& scaling, std::string_view key,
                              std::vector<float> frequencies) {
  const json::Array& factors = scaling.list(key, static_cast<int>(frequencies.size()));
  for (std::size_t i = 0; i < factors.size(); ++i) {
    const double factor = factors[i].is_number() ? factors[i].as_number() : 0;
    if (!(factor > 1e-9 && factor < 1e35)) scaling.refuse(key, "it must hold positive numbers");
    frequencies[i] /= static_cast<float>(factor);
  }
  return frequencies;
}

ScaledRope scale_rope(const RopeBase& base, const ConfigFields& scaling) {
  Rope rope{.frequencies = plain_frequencies(base), .interleaved = base.interleaved};
  const int declared = base.declared_positions;
  const int original =
      base.original_positions > 0
          ? base.original_positions
          : scaling.size("original_max_position_embeddings", ConfigFields::max_size, declared);
  const std::string_view type_key = scaling.has("rope_type") ? "rope_type" : "type";
  const json::Value& type = scaling[type_key];
  const double implied_factor = static_cast<double>(declared) / original;
  // A config declares either the length that was trained, or already the one that scaling gives.
  double stretched = declared;
  if (type == "linear") {
    const double factor = scaling.positive("factor");
    for (float& frequency : rope.frequencies) frequency /= static_cast<float>(factor);
    if (!base.declared_as_scaled) stretched = original * factor;
  } else if (type == "llama3") {
    const double factor = scaling.positive("factor");
    scale_as_llama3(scaling, factor, original, rope);
    if (declared <= original) stretched = original * factor;
  } else if (type == "longrope" || type == "su" || (type == "yarn" && scaling.has("long_factor"))) {
    const double factor = scaling.positive("factor", implied_factor);
    scale_as_longrope(scaling, factor, original, rope);
    if (declared <= original) stretched = original * factor;
  } else if (type == "yarn") {
    const double factor = scaling.positive(
        "factor", declared > original ? std::optional(implied_factor) : std::nullopt);
    scale_as_yarn(scaling, base, factor, original, rope);
    stretched = original * factor;
  } else if (scaling.has(type_key) ? type != "default" : scaling.has("factor")) {
    scaling.refuse(type_key,
                   "the supported RoPE types are default, linear, llama3, yarn and longrope; "
                   "--rope-scaling can set one");
  }
  return {rope, static_cast<int>(std::clamp<double>(stretched, declared, ConfigFields::max_size))};
}

ScaledRope scale_rope_by_flag(RopeBase base, std::string_view text) {
  constexpr std::string_view keys[] = {"rope_type",
                                       "type",
                                       "factor",
                                       "original_max_position_embeddings",
                                       "rope_theta",
                                       "low_freq_factor",
                                       "high_freq_factor",
                                       "attention_factor",
                                       "attn_factor",
                                       "beta_fast",
                                       "beta_slow",
                                       "mscale",
                                       "mscale_all_dim",
                                       "truncate",
                                       "extrapolation_factor",
                                       "short_factor",
                                       "long_factor"};
  json::Value object;
  try {
    object = json::parse(text);
    object.as_object();
  } catch (const json::Error&) {
    throw std::runtime_error(
        R"(--rope-scaling must be a JSON object, such as '{"rope_type": "yarn", "factor": 4}')");
  }
  if (base.dims == 0) throw std::runtime_error("this model has no RoPE; drop --rope-scaling");
  const ConfigFields scaling(object, "--rope-scaling's ");
  for (const auto& [key, value] : scaling.members()) {
    if (std::ranges::count(keys, key) == 0) scaling.refuse(key, "RoPE has no such setting");
  }
  base.theta = scaling.positive("rope_theta", base.theta);
  if (scaling.has("original_max_position_embeddings")) base.original_positions = 0;
  return scale_rope(base, scaling);
}

}  // namespace troupe
