#pragma once

#include <span>
#include <string_view>

namespace troupe {

/// Without ".weight" or ".bias". A layer's tensors follow `layers` and the layer's number.
struct TensorNames {
  std::string_view embedding = "model.embed_tokens";
  std::string_view final_norm = "model.norm";
  std::string_view head = "lm_head";
  std::string_view layers = "model.layers";
  std::string_view attention_norm = "input_layernorm";
  std::string_view query = "self_attn.q_proj";
  std::string_view key = "self_attn.k_proj";
  std::string_view value = "self_attn.v_proj";
  std::string_view attention_out = "self_attn.o_proj";
  std::string_view mlp_norm = "post_attention_layernorm";
  std::string_view gate = "mlp.gate_proj";
  std::string_view up = "mlp.up_proj";
  std::string_view down = "mlp.down_proj";
};

/// A property that a family fixes, or leaves to a key of config.json.
struct Switch {
  std::string_view key;
  bool otherwise = false;
};

/// All that tells one architecture from another.
struct Family {
  std::string_view model_type;
  int default_max_positions = 0;
  Switch qkv_bias;
  Switch attention_out_bias;
  Switch mlp_bias;
  Switch sliding_window;
  TensorNames names;
};

std::span<const Family> families();

}  // namespace troupe
