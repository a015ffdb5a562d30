#pragma once

#include <span>
#include <string_view>

namespace troupe {

/// Without ".weight" or ".bias"; empty where a model has no such tensor. All but the head follow
/// `root`. A layer's follow `layers` and the layer's number, and "{}" is an expert's number.
struct TensorNames {
  std::string_view root = "model.";
  std::string_view embedding = "embed_tokens";
  std::string_view positions;  // A learned vector for each position, in place of RoPE.
  std::string_view final_norm = "norm";
  std::string_view head = "lm_head";
  std::string_view layers = "layers";
  std::string_view attention_norm = "input_layernorm";
  std::string_view qkv;  // In place of the next three.
  std::string_view query = "self_attn.q_proj";
  std::string_view key = "self_attn.k_proj";
  std::string_view value = "self_attn.v_proj";
  std::string_view query_norm;
  std::string_view key_norm;
  std::string_view attention_out = "self_attn.o_proj";
  std::string_view attention_out_norm;
  std::string_view mlp_norm = "post_attention_layernorm";
  std::string_view gate_up;  // In place of the next two.
  std::string_view gate = "mlp.gate_proj";
  std::string_view up = "mlp.up_proj";
  std::string_view down = "mlp.down_proj";
  std::string_view mlp_out_norm;
  std::string_view router;
  std::string_view expert_gate;  // Without "{}", a stack of all the experts.
  std::string_view expert_up;
  std::string_view expert_down;
  bool transposed = false;      // A layer's matrices are stored as [inputs][outputs].
  bool norms_less_one = false;  // A norm's weights are stored with 1 subtracted.
};

/// Where a config keeps the sizes.
struct ConfigKeys {
  std::string_view vocab_size = "vocab_size";
  std::string_view width = "hidden_size";
  std::string_view mlp_width = "intermediate_size";
  std::string_view layer_count = "num_hidden_layers";
  std::string_view max_positions = "max_position_embeddings";
  std::string_view query_heads = "num_attention_heads";
  std::string_view kv_heads = "num_key_value_heads";
  std::string_view head_dim = "head_dim";
  std::string_view norm_epsilon = "rms_norm_eps";
  std::string_view activation = "hidden_act";
  std::string_view expert_count = "num_local_experts";
  std::string_view experts_used = "num_experts_per_tok";
  std::string_view expert_width = "intermediate_size";
  std::string_view score_divisor;  // Attention divides by its square root; by default, head_dim.
  std::string_view theta_ratio;    // Multiplies RoPE's base.
};

/// A property that a family fixes, or leaves to a key of config.json.
struct Switch {
  std::string_view key;
  bool otherwise = false;
};

/// Which layers have a sliding window, where the config does not list them.
enum class Windows {
  none,
  every_layer,
  upper_layers,  // From `max_window_layers` on.
  patterned,     // All but each `sliding_window_pattern`th, and with a RoPE of their own.
};

enum class Activation { none, silu, gelu };  // GELU in its tanh form.

/// All that tells one architecture from another.
struct Family {
  std::string_view model_type;
  std::string_view gguf_architecture;
  std::string_view other_classes;       // Those that generate text, besides ...ForCausalLM.
  std::string_view defaults = "{}";     // transformers' values for keys that a config leaves out.
  std::string_view only_values = "{}";  // Keys of which only one value is supported.
  Activation activation = Activation::silu;
  bool centered_norms = false;    // LayerNorm with a bias, not RMS.
  bool scaled_embedding = false;  // By the square root of the width.
  bool interleaved_rope = false;
  bool permuted_in_gguf = false;  // llama.cpp reorders queries and keys for interleaved RoPE.
  int unrotated_period = 0;       // Each layer whose count is a multiple of it has no RoPE.
  Switch qkv_bias;
  Switch attention_out_bias;
  Switch mlp_bias;
  Windows windows = Windows::none;
  Switch uses_windows = {.otherwise = true};
  Switch renormalized_experts = {.otherwise = true};
  ConfigKeys keys;
  TensorNames names;

  bool has_experts() const { return !names.router.empty(); }
};

std::span<const Family> families();

}  // namespace troupe
