#include "gpu/footprint.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "gpu/capacity.hpp"
#include "gpu/decoder.hpp"
#include "gpu/weights.hpp"

namespace troupe {
namespace {

constexpr std::int64_t program_bytes = 100'000'000;  // With a large vocabulary.

/// The mildest change that brings `bytes` down to `room`.
std::string way_to_fit(const ModelHeaders& model, int step_tokens, std::int64_t bytes,
                       std::int64_t room) {
  for (const auto& [quant, name] : {std::pair(Quant::q8, "q8"), std::pair(Quant::q4, "q4")}) {
    const std::int64_t saved = bytes - measure_footprint(model, quant, step_tokens).bytes();
    if (bytes - saved <= room) {
      return fmt::format("use --quant {}, which needs {} less", name, format_bytes(saved));
    }
  }
  return fmt::format("free {} more, or use a smaller model{}", format_bytes(bytes - room),
                     model.checkpoint.is_gguf() ? " or a file with fewer bits" : "");
}

}  // namespace

std::int64_t activation_bytes(const ModelConfig& config, int tokens, int outputs) {
  const std::int64_t token_floats = std::int64_t{3} * config.width + config.heads.qkv_width() +
                                    config.heads.query_width() + config.mlp_width +
                                    std::int64_t{config.experts.used} * config.experts.width;
  return 4 * (token_floats * tokens + std::int64_t{outputs} * config.vocab_size);
}

Footprint measure_footprint(const ModelHeaders& model, Quant quant, int step_tokens) {
  const WeightList list = list_weights(model.checkpoint, model.config, quant);
  Footprint footprint{
      .parameters = list.vector_floats,
      .weight_bytes = 4 * list.vector_floats,
      .working_bytes =
          program_bytes + activation_bytes(model.config,
                                           step_tokens > 0 ? step_tokens : max_step_tokens,
                                           Decoder::max_logit_outputs)};
  for (const WeightList::Entry& entry : list.matrices) {
    for (const Tensor& part : entry.source.weights) {
      const std::int64_t weights = std::int64_t{part.rows} * part.columns;
      footprint.parameters += weights;
      footprint.stored_weights[part.type] += weights;
      footprint.weight_bytes +=
          loaded_matrix_bytes(part.type, part.rows, part.columns, entry.quant);
    }
    for (const Tensor& bias : entry.source.biases) footprint.parameters += bias.columns;
  }
  return footprint;
}

void require_fit(const ModelHeaders& model, const BackendOptions& options,
                 std::int64_t free_bytes) {
  choose_max_positions(model.config, options);
  const std::int64_t bytes =
      measure_footprint(model, options.quant, options.max_step_tokens).bytes();
  const std::int64_t token_bytes = kv_bytes_per_token(model.config, options.kv_type);
  const std::int64_t least_kv_bytes = min_pool_tokens * token_bytes;
  if (bytes + least_kv_bytes > free_bytes) {
    // The remedy leaves room for the context that was asked for. A default pool takes only half.
    const std::int64_t asked_tokens = options.kv_cache_tokens > 0
                                          ? options.kv_cache_tokens
                                          : 2 * std::int64_t{options.max_model_len};
    const std::int64_t kv_bytes = std::max(least_kv_bytes, asked_tokens * token_bytes);
    fail_file(
        model.checkpoint.path(),
        fmt::format("the model needs at least {} of memory, and {} is free; {}",
                    format_bytes(bytes + least_kv_bytes), format_bytes(free_bytes),
                    way_to_fit(model, options.max_step_tokens, bytes, free_bytes - kv_bytes)));
  }
  std::vector<std::string> warnings;
  choose_capacity(model.config, options, free_bytes - bytes, warnings);
}

std::string format_bytes(std::int64_t bytes) {
  const double megabytes = static_cast<double>(bytes) / 1e6;
  return megabytes < 999.5 ? fmt::format("{:.0f} MB", megabytes)
                           : fmt::format("{:.1f} GB", megabytes / 1000);
}

}  // namespace troupe
