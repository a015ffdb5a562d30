#include "gpu/model/config.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "gpu/model/config_fields.hpp"
#include "text/json/parse.hpp"

namespace troupe {
namespace {

const Family& find_family(const ConfigFields& fields) {
  // A Gemma 3 that also sees images.
  const json::Value type = fields["model_type"] == "gemma3" ? "gemma3_text" : fields["model_type"];
  std::vector<std::string_view> known;
  for (const Family& family : families()) {
    if (type == family.model_type) return family;
    known.push_back(family.model_type);
  }
  fields.refuse("model_type", fmt::format("the supported types are {}", fmt::join(known, ", ")));
}

/// A key that is present keeps its value, even null: Mistral turns its window off that way.
json::Value with_defaults(const ConfigFields& fields, const Family& family) {
  const json::Value defaults = json::parse(family.defaults);
  json::Object members = fields.members();
  for (const json::Member& member : defaults.as_object()) {
    if (std::ranges::count(members, member.first, &json::Member::first) == 0) {
      members.push_back(member);
    }
  }
  return members;
}

void refuse_other_models(const ConfigFields& fields, const Family& family) {
  if (fields.has("quantization_config")) {
    const ConfigFields quantization = fields.object("quantization_config");
    constexpr std::string_view remedy =
        "AWQ, GPTQ, FP8 and bitsandbytes weights are unsupported: use a GGUF file, or the original "
        "model with --quant q8";
    if (quantization.has("quant_method")) quantization.refuse("quant_method", remedy);
    fields.refuse("quantization_config", remedy);
  }
  const json::Value& classes = fields["architectures"];
  const auto generates = [&](const json::Value& name) {
    return name.is_string() &&
           (name.as_string().ends_with("ForCausalLM") ||
            fmt::format(" {} ", family.other_classes).find(" " + name.as_string() + " ") !=
                std::string::npos);
  };
  if (classes.is_array() && !std::ranges::all_of(classes.as_array(), generates)) {
    fields.refuse("architectures", "use a model that generates text (...ForCausalLM)");
  }
}

Activation read_activation(const ConfigFields& fields, const Family& family) {
  const json::Value& name = fields[family.keys.activation];
  if (name.is_null()) return family.activation;
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return Activation::gelu;
  fields.refuse(family.keys.activation, "use a model with silu, gelu_new or gelu_pytorch_tanh");
}

bool is_sliding(const ConfigFields& fields, const ModelConfig& config, int layer) {
  if (fields.has("layer_types")) {
    const json::Value& type = fields.list("layer_types", config.layer_count)[layer];
    if (type != "full_attention" && type != "sliding_attention") {
      fields.refuse("layer_types", "the supported types are full_attention and sliding_attention");
    }
    return type == "sliding_attention";
  }
  if (config.family->windows == Windows::patterned) {
    return (layer + 1) % fields.size("sliding_window_pattern", ConfigFields::max_count, 6) != 0;
  }
  return config.family->windows == Windows::every_layer || fields["max_window_layers"] == 0 ||
         layer >= fields.size("max_window_layers", ConfigFields::max_size, 28);
}

void read_windows(const ConfigFields& fields, ModelConfig& config) {
  if (config.family->windows == Windows::none || !fields.flag(config.family->uses_windows)) return;
  const int window = fields.size("sliding_window", ConfigFields::max_size, 0);
  for (int i = 0; i < config.layer_count; ++i) {
    if (is_sliding(fields, config, i)) config.layers[i].window = window;
  }
}

void read_expert_layers(const ConfigFields& fields, ModelConfig& config) {
  config.experts.renormalized = fields.flag(config.family->renormalized_experts);
  const int step = fields.size("decoder_sparse_step", ConfigFields::max_count, 1);
  const json::Value& plain = fields["mlp_only_layers"];
  if (!plain.is_null() && !plain.is_array()) fields.refuse("mlp_only_layers", "it must be a list");
  for (int i = 0; i < config.layer_count; ++i) {
    const bool is_plain =
        plain.is_array() && std::ranges::count(plain.as_array(), json::Value(i)) > 0;
    config.layers[i].has_experts = (i + 1) % step == 0 && !is_plain;
  }
}

/// The base and the share of a head that turns, from the last of `places` that has each.
RopeBase read_rope_base(std::initializer_list<const ConfigFields*> places,
                        const ModelConfig& config) {
  RopeBase base{.dims = config.heads.head_dim,
                .interleaved = config.family->interleaved_rope,
                .declared_positions = config.max_positions,
                .declared_as_scaled = config.family->windows == Windows::patterned};
  for (const ConfigFields* place : places) {
    base.theta = place->positive("rope_theta", base.theta);
    if (!place->has("partial_rotary_factor")) continue;
    const double share = place->positive("partial_rotary_factor");
    base.dims = share > 1 ? 0 : static_cast<int>(config.heads.head_dim * share);
    if (base.dims == 0 || base.dims % 2 != 0) {
      place->refuse("partial_rotary_factor", "it must leave an even part of a head");
    }
  }
  return base;
}

Rope read_sliding_rope(const ConfigFields& fields, const ModelConfig& config) {
  const ConfigFields settings = fields.object("rope_parameters").object("sliding_attention");
  RopeBase base = read_rope_base({&settings}, config);
  base.theta = settings.positive("rope_theta", fields.positive("rope_local_base_freq", 10000));
  return scale_rope(base, settings).rope;
}

ScaledRope read_main_rope(const ConfigFields& fields, const ModelConfig& config,
                          std::string_view flag) {
  const Family& family = *config.family;
  const ConfigFields all = fields.object("rope_parameters");
  const bool is_by_layer = all.has("full_attention") || all.has("sliding_attention");
  const ConfigFields parameters =
      is_by_layer && family.windows == Windows::patterned ? all.object("full_attention") : all;
  const ConfigFields old_spelling = fields.object("rope_scaling");
  const ConfigFields& scaling = old_spelling.members().empty() ? parameters : old_spelling;
  for (const auto& [key, value] : scaling.members()) {
    if (value.is_object()) scaling.refuse(key, "this family has no RoPE for each type of layer");
  }

  RopeBase base = read_rope_base({&fields, &parameters, &scaling}, config);
  base.original_positions =
      fields.size("original_max_position_embeddings", ConfigFields::max_size, 0);
  const double ratio = fields.positive(family.keys.theta_ratio, 1);
  const json::Value& name = fields["_name_or_path"];
  if (ratio != 1 && name.is_string() && name.as_string().find("chatglm2") != std::string::npos) {
    fields.refuse(family.keys.theta_ratio, "ChatGLM2 means something else by it: use ChatGLM3");
  }
  base.theta *= ratio;
  if (!family.names.positions.empty()) base.dims = 0;
  if (!flag.empty()) return scale_rope_by_flag(base, flag);
  return base.dims == 0 ? ScaledRope{{}, config.max_positions} : scale_rope(base, scaling);
}

void read_unrotated_layers(const ConfigFields& fields, ModelConfig& config) {
  const int period = fields.size("no_rope_layer_interval", ConfigFields::max_count,
                                 config.family->unrotated_period);
  for (int i = 0; i < config.layer_count; ++i) {
    // Despite its name, the list has 1 for a layer with RoPE.
    config.layers[i].rope = fields.has("no_rope_layers")
                                ? fields.list("no_rope_layers", config.layer_count)[i] == 0
                                : (i + 1) % period == 0;
  }
}

ModelConfig read_fields(const ConfigFields& fields, const Family& family,
                        std::string_view rope_scaling) {
  fields.require(family.only_values);
  fields.require(
      R"({"rope_interleaved": false, "is_causal": true, "dual_chunk_attention_config": null})");
  ModelConfig config = read_sizes(fields, family, family.keys);
  config.vocab_size = fields.size(family.keys.vocab_size, ConfigFields::max_size);
  config.activation = read_activation(fields, family);
  config.qkv_bias = fields.flag(family.qkv_bias);
  config.attention_out_bias = fields.flag(family.attention_out_bias);
  config.mlp_bias = fields.flag(family.mlp_bias);
  config.tied_embeddings = fields.flag({"tie_word_embeddings"});
  read_windows(fields, config);
  if (family.has_experts()) read_expert_layers(fields, config);

  const ScaledRope scaled = read_main_rope(fields, config, rope_scaling);
  config.ropes = {scaled.rope};
  assign_ropes(config,
               family.windows == Windows::patterned ? read_sliding_rope(fields, config) : Rope());
  if (family.unrotated_period > 0) read_unrotated_layers(fields, config);
  config.max_positions = scaled.max_positions;
  return config;
}

}  // namespace

ModelConfig read_config(const json::Value& root, std::string_view rope_scaling) {
  const ConfigFields outer(root);
  const Family& family = find_family(outer);
  refuse_other_models(outer, family);
  const bool is_nested = outer["model_type"] != family.model_type;
  const json::Value filled = with_defaults(is_nested ? outer.object("text_config") : outer, family);
  return read_fields(ConfigFields(filled, is_nested ? "text_config." : ""), family, rope_scaling);
}

ModelConfig read_config(const std::filesystem::path& path, std::string_view rope_scaling) {
  json::Value root;
  try {
    root = json::parse_file(path);
  } catch (const json::Error& error) {
    throw std::runtime_error(
        fmt::format("{}; name the folder that holds the model's config.json, or download it again",
                    error.what()));
  }
  try {
    return read_config(root, rope_scaling);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}: {}", path.string(), error.what()));
  }
}

}  // namespace troupe
