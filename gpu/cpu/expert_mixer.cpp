#include "gpu/cpu/expert_mixer.hpp"

#include <algorithm>
#include <cmath>

namespace troupe::cpu {
namespace {

Activations view_of(std::vector<float>& memory, int tokens, int width) {
  memory.resize(std::max(memory.size(), static_cast<std::size_t>(tokens) * width));
  return {memory.data(), tokens, width};
}

}  // namespace

void ExpertMixer::run(const Experts& experts, Activation activation, Activations in,
                      Activations sum) {
  route(experts, in);
  for (int expert = 0; expert < experts.shape.count; ++expert) {
    const Choosers& choosers = choosers_[expert];
    const auto count = static_cast<int>(choosers.tokens.size());
    if (count == 0) continue;
    const Activations picked = view_of(picked_, count, in.width);
    const Activations inner = view_of(inner_, count, experts.shape.width);
    operations_.gather(in, choosers.tokens, picked);
    operations_.project_activated(*experts.mlps[expert].up, activation, picked, inner);
    operations_.project(*experts.mlps[expert].down, inner, picked);
    for (int i = 0; i < count; ++i) {
      const float share = choosers.shares[i];
      const float* result = picked.token(i);
      float* target = sum.token(choosers.tokens[i]);
      for (int k = 0; k < sum.width; ++k) target[k] += share * result[k];
    }
  }
}

void ExpertMixer::route(const Experts& experts, Activations in) {
  const ExpertShape& shape = experts.shape;
  choosers_.resize(shape.count);
  for (Choosers& choosers : choosers_) {
    choosers.tokens.clear();
    choosers.shares.clear();
  }
  const Activations scores = view_of(scores_, in.tokens, shape.count);
  operations_.project(*experts.router, in, scores);
  std::vector<std::pair<int, float>> chosen(shape.used);
  for (int token = 0; token < in.tokens; ++token) {
    const std::span<float> own(scores.token(token), shape.count);
    const float peak = *std::ranges::max_element(own);
    float total = 0;
    if (!shape.renormalized) {
      for (const float score : own) total += std::exp(score - peak);
    }
    // No sort: a NaN must spoil this token's result, and nothing else.
    for (auto& [expert, weight] : chosen) {
      expert = static_cast<int>(std::ranges::max_element(own) - own.begin());
      weight = std::exp(own[expert] - peak);
      own[expert] = -INFINITY;
      if (shape.renormalized) total += weight;
    }
    for (const auto& [expert, weight] : chosen) {
      choosers_[expert].tokens.push_back(token);
      choosers_[expert].shares.push_back(weight / total);
    }
  }
}

}  // namespace troupe::cpu
