// A GGUF names its settings and tensors in one way for all families, and leaves some settings to
// be told from which tensors it has.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "gpu/model/checkpoint.hpp"
#include "gpu/model/config_fields.hpp"

namespace troupe {
namespace {

constexpr ConfigKeys gguf_keys = {.width = "embedding_length",
                                  .mlp_width = "feed_forward_length",
                                  .layer_count = "block_count",
                                  .max_positions = "context_length",
                                  .query_heads = "attention.head_count",
                                  .kv_heads = "attention.head_count_kv",
                                  .head_dim = "attention.key_length",
                                  .norm_epsilon = "attention.layer_norm_rms_epsilon",
                                  .expert_count = "expert_count",
                                  .experts_used = "expert_used_count",
                                  .expert_width = "expert_feed_forward_length"};

constexpr std::string_view gguf_only_values =
    R"({"attention.causal": true, "attn_logit_softcapping": null, "final_logit_softcapping": null,
        "rope.dimension_sections": null, "rope.scaling.yarn_log_multiplier": null,
        "rope.scaling.alpha": null, "nextn_predict_layers": 0})";

/// The settings of the architecture, without its name in front.
json::Value own_settings(const ConfigFields& metadata, const std::string& prefix) {
  json::Object settings;
  for (const auto& [key, value] : metadata.members()) {
    const bool is_off = key.ends_with("_softcapping") && value == 0.0;
    if (key.starts_with(prefix) && !is_off) settings.emplace_back(key.substr(prefix.size()), value);
  }
  return settings;
}

const Family& find_gguf_family(const ConfigFields& metadata) {
  const Family* found = nullptr;
  std::vector<std::string_view> known;
  for (const Family& family : families()) {
    const std::string_view name = family.gguf_architecture;
    if (name.empty()) continue;
    if (std::ranges::count(known, name) == 0) known.push_back(name);
    if (metadata["general.architecture"] != name) continue;
    // Mixtral is a "llama" with experts.
    const json::Value& experts = metadata[fmt::format("{}.expert_count", name)];
    if (found == nullptr || (experts.is_number() && experts.as_number() > 0)) found = &family;
  }
  if (found != nullptr) return *found;
  metadata.refuse("general.architecture",
                  fmt::format("the supported architectures are {}", fmt::join(known, ", ")));
}

TensorNames gguf_names(const TensorNames& own, const Checkpoint& checkpoint) {
  const auto like = [](std::string_view other, std::string_view name) {
    return other.empty() ? other : name;
  };
  const bool is_stacked = !checkpoint.contains("blk.0.ffn_gate.0.weight");
  const bool has_gate = checkpoint.contains("blk.0.ffn_gate.weight");
  return {.root = {},
          .embedding = "token_embd",
          .positions = like(own.positions, "position_embd"),
          .final_norm = "output_norm",
          .head = "output",
          .layers = "blk",
          .attention_norm = "attn_norm",
          .qkv = checkpoint.contains("blk.0.attn_qkv.weight") ? "attn_qkv" : "",
          .query = "attn_q",
          .key = "attn_k",
          .value = "attn_v",
          .query_norm = like(own.query_norm, "attn_q_norm"),
          .key_norm = like(own.key_norm, "attn_k_norm"),
          .attention_out = "attn_output",
          .attention_out_norm = like(own.attention_out_norm, "post_attention_norm"),
          .mlp_norm = "ffn_norm",
          .gate_up = has_gate ? "" : like(own.gate_up, "ffn_up"),
          .gate = like(own.gate, "ffn_gate"),
          .up = "ffn_up",
          .down = "ffn_down",
          .mlp_out_norm = like(own.mlp_out_norm, "post_ffw_norm"),
          .router = like(own.router, "ffn_gate_inp"),
          .expert_gate = is_stacked ? "ffn_gate_exps" : "ffn_gate.{}",
          .expert_up = is_stacked ? "ffn_up_exps" : "ffn_up.{}",
          .expert_down = is_stacked ? "ffn_down_exps" : "ffn_down.{}"};
}

void read_from_tensors(const Checkpoint& checkpoint, ModelConfig& config) {
  config.names = gguf_names(config.family->names, checkpoint);
  const std::string embedding = "token_embd.weight";
  const std::int64_t rows = checkpoint.contains(embedding) && !checkpoint.shape(embedding).empty()
                                ? checkpoint.shape(embedding).front()
                                : 0;
  if (rows < 1 || rows > ConfigFields::max_size) {
    throw std::runtime_error("tensor token_embd.weight is missing or damaged; download it again");
  }
  config.vocab_size = static_cast<int>(rows);
  config.qkv_bias =
      checkpoint.contains("blk.0.attn_q.bias") || checkpoint.contains("blk.0.attn_qkv.bias");
  config.attention_out_bias = checkpoint.contains("blk.0.attn_output.bias");
  config.mlp_bias = checkpoint.contains("blk.0.ffn_up.bias");
  config.tied_embeddings = !checkpoint.contains("output.weight");
  for (int i = 0; i < config.layer_count; ++i) {
    if (checkpoint.contains(fmt::format("blk.{}.ffn_up.weight", i))) {
      config.layers[i].has_experts = false;
    }
  }
}

void read_gguf_windows(const ConfigFields& fields, ModelConfig& config) {
  constexpr std::string_view pattern = "attention.sliding_window_pattern";
  const Windows windows = config.family->windows;
  if (windows != Windows::every_layer && windows != Windows::patterned) return;
  if (fields["attention.sliding_window"] == 0) return;
  const int window = fields.size("attention.sliding_window", ConfigFields::max_size, 0);
  for (int i = 0; i < config.layer_count; ++i) {
    const bool slides = fields[pattern].is_array()
                            ? fields.list(pattern, config.layer_count)[i] == true
                            : windows == Windows::every_layer ||
                                  (i + 1) % fields.size(pattern, ConfigFields::max_count, 6) != 0;
    config.layers[i].window = slides ? window : 0;
  }
}

json::Array read_factors(const Checkpoint& checkpoint, const std::string& name, int dims) {
  const std::vector<float> factors = to_floats(checkpoint.vector(name, dims / 2));
  return {factors.begin(), factors.end()};
}

/// The file's scaling, as transformers spells it.
json::Value gguf_scaling(const ConfigFields& fields, const Checkpoint& checkpoint, int dims) {
  if (checkpoint.contains("rope_factors_long.weight")) {
    return json::Object{
        {"rope_type", "longrope"},
        {"long_factor", read_factors(checkpoint, "rope_factors_long.weight", dims)},
        {"short_factor", read_factors(checkpoint, "rope_factors_short.weight", dims)},
        {"attention_factor", 1}};
  }
  const json::Value& type = fields["rope.scaling.type"];
  const std::string_view factor_key =
      fields.has("rope.scaling.factor") ? "rope.scaling.factor" : "rope.scale_linear";
  if (!type.is_null() && type != "none" && type != "linear" && type != "yarn") {
    fields.refuse("rope.scaling.type",
                  "the supported RoPE types are none, linear, yarn and longrope with its factors; "
                  "--rope-scaling can set one");
  }
  if (type == "none" || !fields.has(factor_key) || fields[factor_key] == 0.0) return {};
  json::Value scaling =
      json::Object{{"rope_type", type.is_null() ? "linear" : type},
                   {"factor", fields.positive(factor_key)},
                   {"truncate", fields.flag({"rope.scaling.yarn_truncate", true})}};
  for (const auto& [name, key] : {std::pair{"attention_factor", "rope.scaling.yarn_attn_factor"},
                                  {"extrapolation_factor", "rope.scaling.yarn_ext_factor"},
                                  {"beta_fast", "rope.scaling.yarn_beta_fast"},
                                  {"beta_slow", "rope.scaling.yarn_beta_slow"}}) {
    if (fields.has(key)) scaling.set(name, fields.positive(key));
  }
  return scaling;
}

ScaledRope read_gguf_rope(const ConfigFields& fields, const Checkpoint& checkpoint,
                          const RopeBase& base) {
  const json::Value scaling = gguf_scaling(fields, checkpoint, base.dims);
  ScaledRope scaled = scale_rope(base, ConfigFields(scaling, "RoPE's "));
  scaled.rope.magnitude *= static_cast<float>(fields.positive("rope.scaling.attn_factor", 1));
  // Llama 3.1's scaling comes as its result.
  if (const std::string name = "rope_freqs.weight"; checkpoint.contains(name)) {
    const json::Value factors = json::Object{{name, read_factors(checkpoint, name, base.dims)}};
    scaled.rope.frequencies = divided_by(ConfigFields(factors), name, scaled.rope.frequencies);
  }
  return scaled;
}

void read_gguf_ropes(const ConfigFields& fields, const Checkpoint& checkpoint,
                     std::string_view flag, ModelConfig& config) {
  const Family& family = *config.family;
  // Ollama's own engine knows Gemma 3's RoPE by heart, so its files leave it out.
  if (family.windows == Windows::patterned && !fields.has("rope.freq_base")) {
    throw std::runtime_error("it does not record its RoPE; use a file from llama.cpp's converter");
  }
  const int head_dim = config.heads.head_dim;
  RopeBase base{.theta = fields.positive("rope.freq_base", 10000),
                .dims = family.names.positions.empty()
                            ? fields.size("rope.dimension_count", head_dim, head_dim)
                            : 0,
                .interleaved = family.interleaved_rope || family.permuted_in_gguf,
                .declared_positions = config.max_positions,
                .original_positions =
                    fields.size("rope.scaling.original_context_length", ConfigFields::max_size, 0),
                .declared_as_scaled = family.windows == Windows::patterned};
  if (base.dims % 2 != 0) fields.refuse("rope.dimension_count", "it must be even");
  const ScaledRope scaled =
      flag.empty() ? read_gguf_rope(fields, checkpoint, base) : scale_rope_by_flag(base, flag);
  config.ropes = {scaled.rope};
  config.max_positions = scaled.max_positions;
  base.theta = fields.positive("rope.freq_base_swa", 10000);
  assign_ropes(config, scale_rope(base, ConfigFields(json::Value())).rope);
}

}  // namespace

ModelConfig config_from_gguf(const json::Value& metadata, const Checkpoint& checkpoint,
                             std::string_view rope_scaling) {
  const Family& family = find_gguf_family(ConfigFields(metadata));
  const std::string prefix = fmt::format("{}.", family.gguf_architecture);
  const json::Value settings = own_settings(ConfigFields(metadata), prefix);
  const ConfigFields fields(settings, prefix);
  fields.require(gguf_only_values);
  ConfigKeys keys = gguf_keys;
  if (family.centered_norms) keys.norm_epsilon = "attention.layer_norm_epsilon";

  ModelConfig config = read_sizes(fields, family, keys);
  const HeadShape& heads = config.heads;
  if (fields.size("attention.value_length", max_head_dim, heads.head_dim) != heads.head_dim) {
    fields.refuse("attention.value_length", "it must equal the keys' length");
  }
  // The converter drops this setting. Only Gemma 3 27B, with its 62 layers, has an unusual one.
  if (!family.keys.score_divisor.empty() && config.layer_count == 62) {
    config.score_scale =
        std::sqrt(static_cast<float>(heads.query_heads) / static_cast<float>(config.width));
  }
  read_from_tensors(checkpoint, config);
  read_gguf_windows(fields, config);
  read_gguf_ropes(fields, checkpoint, rope_scaling, config);
  return config;
}

}  // namespace troupe
