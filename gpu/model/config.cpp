#include "gpu/model/config.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <stdexcept>

#include "text/json/parse.hpp"
#include "text/json/writer.hpp"

namespace troupe {
namespace {

// Far above any real model, and low enough that sums and products of sizes fit an int.
constexpr int max_size = 1 << 24;
constexpr int max_width = 1 << 18;
constexpr int max_count = 1 << 10;

/// One object of the file. Null counts as absent, as it does in transformers.
class Fields {
 public:
  explicit Fields(const json::Value& object, std::string prefix = {})
      : object_(object), prefix_(std::move(prefix)) {}

  const json::Value& operator[](std::string_view key) const { return object_[key]; }
  bool has(std::string_view key) const { return !object_[key].is_null(); }

  [[noreturn]] void refuse(std::string_view key, std::string_view rule) const {
    const json::Value& value = object_[key];
    std::string shown = value.is_null() ? "missing" : json::dump(value);
    if (shown.size() > 80) shown = value.type_name();
    throw std::runtime_error(fmt::format("{}{} is {}; {}", prefix_, key, shown, rule));
  }

  int size(std::string_view key, int limit, std::optional<int> otherwise = {}) const {
    if (!has(key) && otherwise) return *otherwise;
    const double value = object_[key].is_number() ? object_[key].as_number() : 0;
    if (value < 1 || value > limit || value != std::floor(value)) {
      refuse(key, fmt::format("it must be a whole number from 1 to {}", limit));
    }
    return static_cast<int>(value);
  }

  double positive(std::string_view key, std::optional<double> otherwise = {}) const {
    if (!has(key) && otherwise) return *otherwise;
    const double value = object_[key].is_number() ? object_[key].as_number() : 0;
    if (!(value > 1e-30 && value < 1e30)) refuse(key, "it must be a positive number");
    return value;
  }

  bool flag(const Switch& option) const {
    if (option.key.empty() || !has(option.key)) return option.otherwise;
    if (!object_[option.key].is_bool()) refuse(option.key, "it must be true or false");
    return object_[option.key].as_bool();
  }

 private:
  const json::Value& object_;
  std::string prefix_;
};

const Family& find_family(const Fields& fields) {
  std::vector<std::string_view> known;
  for (const Family& family : families()) {
    if (fields["model_type"] == family.model_type) return family;
    known.push_back(family.model_type);
  }
  fields.refuse("model_type", fmt::format("the supported types are {}", fmt::join(known, ", ")));
}

HeadShape read_heads(const Fields& fields, int width) {
  HeadShape heads;
  heads.query_heads = fields.size("num_attention_heads", max_count);
  heads.kv_heads = fields.size("num_key_value_heads", max_count, heads.query_heads);
  heads.head_dim = fields.size("head_dim", max_head_dim, width / heads.query_heads);
  if (heads.query_heads % heads.kv_heads != 0) {
    fields.refuse("num_key_value_heads", "it must divide num_attention_heads");
  }
  if (heads.head_dim == 0 || heads.head_dim > max_head_dim || heads.head_dim % 2 != 0) {
    fields.refuse(fields.has("head_dim") ? "head_dim" : "num_attention_heads",
                  fmt::format("a head's size must be even and from 2 to {}", max_head_dim));
  }
  return heads;
}

/// Slow rotations are stretched, fast ones kept, and those between blended.
void scale_as_llama3(const Fields& rope, int max_positions, std::vector<float>& frequencies) {
  const double factor = rope.positive("factor");
  const double low = rope.positive("low_freq_factor");
  const double high = rope.positive("high_freq_factor");
  const int trained = rope.size("original_max_position_embeddings", max_size, max_positions);
  if (high < low) rope.refuse("high_freq_factor", "it must be at least low_freq_factor");
  for (float& frequency : frequencies) {
    const double turns = trained * double{frequency} / (2 * std::numbers::pi);
    const double kept = turns <= low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
    frequency = static_cast<float>(frequency * (kept + (1 - kept) / factor));
  }
}

std::vector<float> read_rope(const Fields& fields, const ModelConfig& config) {
  const bool old_spelling = fields.has("rope_scaling") && fields["rope_scaling"] != json::Object{};
  const std::string key = old_spelling ? "rope_scaling" : "rope_parameters";
  if (fields.has(key) && !fields[key].is_object()) fields.refuse(key, "it must be an object");
  const Fields rope(fields[key], key + ".");
  const Fields parameters(fields["rope_parameters"], "rope_parameters.");

  double theta = 10000;
  for (const Fields* place : {&fields, &parameters, &rope}) {
    theta = place->positive("rope_theta", theta);
    if (place->positive("partial_rotary_factor", 1) != 1) {
      place->refuse("partial_rotary_factor", "only rotation of whole heads is supported");
    }
  }
  if (fields.has(key)) {
    for (const auto& [name, value] : fields[key].as_object()) {
      if (value.is_object()) fields.refuse(key, "settings for each type of layer are unsupported");
    }
  }

  // In single precision, as in training: far positions magnify the last bit.
  const int head_dim = config.heads.head_dim;
  std::vector<float> frequencies;
  for (int i = 0; i < head_dim; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(head_dim);
    frequencies.push_back(1 / std::pow(static_cast<float>(theta), exponent));
  }

  const std::string_view type_key = rope.has("rope_type") ? "rope_type" : "type";
  if (rope[type_key] == "linear") {
    for (float& frequency : frequencies) frequency /= static_cast<float>(rope.positive("factor"));
  } else if (rope[type_key] == "llama3") {
    scale_as_llama3(rope, config.max_positions, frequencies);
  } else if (rope.has(type_key) ? rope[type_key] != "default" : rope.has("factor")) {
    rope.refuse(type_key, "the supported RoPE types are default, linear and llama3");
  }
  return frequencies;
}

void refuse_sliding_window(const Fields& fields, const ModelConfig& config) {
  if (!fields.flag(config.family->sliding_window)) return;
  if (fields.size("sliding_window", max_size, 4096) >= config.max_positions) return;
  const json::Value& types = fields["layer_types"];
  const json::Value& first_sliding = fields["max_window_layers"];
  const auto is_full = [](const json::Value& type) { return type == "full_attention"; };
  if (types.is_array()
          ? std::ranges::all_of(types.as_array(), is_full)
          : first_sliding.is_integer() && first_sliding.as_integer() >= config.layer_count) {
    return;
  }
  fields.refuse(config.family->sliding_window.key, "sliding-window attention is unsupported");
}

void refuse_unsupported(const Fields& fields) {
  if (fields.has("quantization_config")) {
    fields.refuse("quantization_config",
                  "quantised checkpoints are unsupported: use the original with --quant q8");
  }
  if (fields.has("hidden_act") && fields["hidden_act"] != "silu" &&
      fields["hidden_act"] != "swish") {
    fields.refuse("hidden_act", "only silu is supported");
  }
  if (fields.flag({"rope_interleaved"})) {
    fields.refuse("rope_interleaved", "interleaved rotation is unsupported");
  }
  if (!fields.flag({"is_causal", true})) {
    fields.refuse("is_causal", "only causal attention is supported");
  }
  if (fields.has("dual_chunk_attention_config")) {
    fields.refuse("dual_chunk_attention_config", "dual-chunk attention is unsupported");
  }
  const json::Value& classes = fields["architectures"];
  const auto generates = [](const json::Value& name) {
    return name.is_string() && name.as_string().ends_with("ForCausalLM");
  };
  if (classes.is_array() && !std::ranges::all_of(classes.as_array(), generates)) {
    fields.refuse("architectures", "use a model that generates text (...ForCausalLM)");
  }
}

ModelConfig read_fields(const Fields& fields) {
  const Family& family = find_family(fields);
  refuse_unsupported(fields);
  ModelConfig config;
  config.family = &family;
  config.vocab_size = fields.size("vocab_size", max_size);
  config.width = fields.size("hidden_size", max_width);
  config.mlp_width = fields.size("intermediate_size", max_width);
  config.layer_count = fields.size("num_hidden_layers", max_count);
  config.max_positions =
      fields.size("max_position_embeddings", max_size, family.default_max_positions);
  config.heads = read_heads(fields, config.width);
  config.norm_epsilon = static_cast<float>(fields.positive("rms_norm_eps", 1e-6));
  config.qkv_bias = fields.flag(family.qkv_bias);
  config.attention_out_bias = fields.flag(family.attention_out_bias);
  config.mlp_bias = fields.flag(family.mlp_bias);
  config.tied_embeddings = fields.flag({"tie_word_embeddings"});
  config.rope_frequencies = read_rope(fields, config);
  refuse_sliding_window(fields, config);
  return config;
}

}  // namespace

ModelConfig read_config(const std::filesystem::path& path) {
  json::Value root;
  try {
    root = json::parse_file(path);
  } catch (const json::Error& error) {
    throw std::runtime_error(
        fmt::format("{}; name the folder that holds the model's config.json, or download it again",
                    error.what()));
  }
  try {
    return read_fields(Fields(root));
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}: {}", path.string(), error.what()));
  }
}

}  // namespace troupe
