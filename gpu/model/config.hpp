#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "gpu/model/family.hpp"
#include "gpu/model/rope.hpp"

namespace troupe {

namespace json {
class Value;
}
class Checkpoint;

inline constexpr int max_head_dim = 512;

struct HeadShape {
  int query_heads = 0;
  int kv_heads = 0;  // Divides `query_heads`.
  int head_dim = 0;  // Even.

  int query_width() const { return query_heads * head_dim; }
  int kv_width() const { return kv_heads * head_dim; }
  int qkv_width() const { return query_width() + 2 * kv_width(); }
  int group_size() const { return query_heads / kv_heads; }
};

struct ExpertShape {
  int count = 0;
  int used = 0;  // By each token.
  int width = 0;
  bool renormalized = false;  // The shares of those in use add up to 1.
};

struct LayerConfig {
  int window = 0;  // The positions that a token sees, itself included; 0 for all.
  int rope = 0;    // An index into `ModelConfig::ropes`.
  bool has_experts = false;
};

struct ModelConfig {
  const Family* family = nullptr;
  TensorNames names;
  int vocab_size = 0;
  int width = 0;
  int mlp_width = 0;
  int layer_count = 0;
  int max_positions = 0;  // With RoPE scaling.
  HeadShape heads;
  ExpertShape experts;
  Activation activation = Activation::silu;
  float norm_epsilon = 0;
  float score_scale = 0;
  bool qkv_bias = false;
  bool attention_out_bias = false;
  bool mlp_bias = false;
  bool tied_embeddings = false;
  std::vector<Rope> ropes;
  std::vector<LayerConfig> layers;
};

// These throw std::runtime_error, naming the key, for a bad value and for any setting that would
// change the result and that Troupe lacks. `rope_scaling` is the JSON of --rope-scaling, if any.

/// The caller adds the file's name to an error.
ModelConfig read_config(const json::Value& root, std::string_view rope_scaling = {});

/// Reads a config.json. An error names the file too.
ModelConfig read_config(const std::filesystem::path& path, std::string_view rope_scaling = {});

/// `metadata` has GGUF's own keys. The caller adds the file's name to an error.
ModelConfig config_from_gguf(const json::Value& metadata, const Checkpoint& checkpoint,
                             std::string_view rope_scaling = {});

}  // namespace troupe
