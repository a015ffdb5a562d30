#pragma once

#include <filesystem>
#include <vector>

#include "gpu/model/family.hpp"

namespace troupe {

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

struct ModelConfig {
  const Family* family = nullptr;
  int vocab_size = 0;
  int width = 0;
  int mlp_width = 0;
  int layer_count = 0;
  int max_positions = 0;
  HeadShape heads;
  float norm_epsilon = 0;
  bool qkv_bias = false;
  bool attention_out_bias = false;
  bool mlp_bias = false;
  bool tied_embeddings = false;
  std::vector<float> rope_frequencies;  // Radians a position, for each pair of a head; scaled.
};

/// Reads a config.json. Throws std::runtime_error, naming the file and the key, for a bad value and
/// for any setting that would change the result and that Troupe lacks.
ModelConfig read_config(const std::filesystem::path& path);

}  // namespace troupe
