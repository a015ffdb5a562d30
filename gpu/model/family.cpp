#include "gpu/model/family.hpp"

namespace troupe {
namespace {

constexpr Switch always = {.otherwise = true};

constexpr Family llama = {.model_type = "llama",
                          .gguf_architecture = "llama",
                          .defaults = R"({"max_position_embeddings": 2048})",
                          .permuted_in_gguf = true,
                          .qkv_bias = {"attention_bias"},
                          .attention_out_bias = {"attention_bias"},
                          .mlp_bias = {"mlp_bias"}};

constexpr Family smollm3 = {
    .model_type = "smollm3",
    .gguf_architecture = "smollm3",
    .defaults = R"({"max_position_embeddings": 32768, "num_key_value_heads": 4,
                    "rope_theta": 2e6, "tie_word_embeddings": true})",
    .only_values = R"({"use_sliding_window": false})",
    .permuted_in_gguf = true,
    .unrotated_period = 4,
    .qkv_bias = {"attention_bias"},
    .attention_out_bias = {"attention_bias"},
    .mlp_bias = {"mlp_bias"}};

constexpr Family mistral = {
    .model_type = "mistral",
    .defaults = R"({"max_position_embeddings": 131072, "num_key_value_heads": 8,
                    "sliding_window": 4096})",
    .windows = Windows::every_layer};

constexpr Family mixtral = {
    .model_type = "mixtral",
    .gguf_architecture = "llama",
    .defaults = R"({"max_position_embeddings": 131072, "num_key_value_heads": 8,
                    "rms_norm_eps": 1e-5, "rope_theta": 1e6, "num_experts_per_tok": 2})",
    .permuted_in_gguf = true,
    .windows = Windows::every_layer,
    .names = {.router = "block_sparse_moe.gate",
              .expert_gate = "block_sparse_moe.experts.{}.w1",
              .expert_up = "block_sparse_moe.experts.{}.w3",
              .expert_down = "block_sparse_moe.experts.{}.w2"}};

constexpr Family qwen2 = {
    .model_type = "qwen2",
    .gguf_architecture = "qwen2",
    .defaults = R"({"max_position_embeddings": 32768, "sliding_window": 4096})",
    .qkv_bias = always,
    .windows = Windows::upper_layers,
    .uses_windows = {"use_sliding_window"}};

constexpr Family qwen3 = {
    .model_type = "qwen3",
    .gguf_architecture = "qwen3",
    .defaults = R"({"max_position_embeddings": 32768, "sliding_window": 4096, "head_dim": 128})",
    .qkv_bias = {"attention_bias"},
    .attention_out_bias = {"attention_bias"},
    .windows = Windows::upper_layers,
    .uses_windows = {"use_sliding_window"},
    .names = {.query_norm = "self_attn.q_norm", .key_norm = "self_attn.k_norm"}};

constexpr Family qwen3_moe = {
    .model_type = "qwen3_moe",
    .gguf_architecture = "qwen3moe",
    .defaults = R"({"max_position_embeddings": 32768, "sliding_window": 4096,
                    "num_key_value_heads": 4, "num_experts_per_tok": 8})",
    .qkv_bias = {"attention_bias"},
    .attention_out_bias = {"attention_bias"},
    .windows = Windows::every_layer,
    .uses_windows = {"use_sliding_window"},
    .renormalized_experts = {"norm_topk_prob"},
    .keys = {.expert_count = "num_experts", .expert_width = "moe_intermediate_size"},
    .names = {.query_norm = "self_attn.q_norm",
              .key_norm = "self_attn.k_norm",
              .router = "mlp.gate",
              .expert_gate = "mlp.experts.{}.gate_proj",
              .expert_up = "mlp.experts.{}.up_proj",
              .expert_down = "mlp.experts.{}.down_proj"}};

constexpr Family gemma3 = {
    .model_type = "gemma3_text",
    .gguf_architecture = "gemma3",
    .other_classes = "Gemma3ForConditionalGeneration",
    .defaults = R"({"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216,
                    "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4,
                    "head_dim": 256, "max_position_embeddings": 131072, "rope_theta": 1e6,
                    "query_pre_attn_scalar": 256, "sliding_window": 4096,
                    "tie_word_embeddings": true})",
    .only_values = R"({"attn_logit_softcapping": null, "final_logit_softcapping": null,
                       "use_bidirectional_attention": false})",
    .activation = Activation::gelu,
    .scaled_embedding = true,
    .qkv_bias = {"attention_bias"},
    .attention_out_bias = {"attention_bias"},
    .windows = Windows::patterned,
    .keys = {.activation = "hidden_activation", .score_divisor = "query_pre_attn_scalar"},
    .names = {.query_norm = "self_attn.q_norm",
              .key_norm = "self_attn.k_norm",
              .attention_out_norm = "post_attention_layernorm",
              .mlp_norm = "pre_feedforward_layernorm",
              .mlp_out_norm = "post_feedforward_layernorm",
              .norms_less_one = true}};

constexpr Family phi3 = {
    .model_type = "phi3",
    .gguf_architecture = "phi3",
    .defaults = R"({"max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
                    "rms_norm_eps": 1e-5})",
    .windows = Windows::every_layer,
    .names = {.qkv = "self_attn.qkv_proj", .gate_up = "mlp.gate_up_proj"}};

/// ChatGLM2, ChatGLM3 and GLM-4 in THUDM's own layout.
constexpr Family chatglm = {
    .model_type = "chatglm",
    .gguf_architecture = "chatglm",
    .other_classes = "ChatGLMModel ChatGLMForConditionalGeneration",
    .defaults = R"({"seq_length": 2048, "kv_channels": 128, "layernorm_epsilon": 1e-5,
                    "multi_query_attention": false, "partial_rotary_factor": 0.5})",
    .only_values = R"({"position_encoding_2d": null, "multi_query_attention": true,
                       "rmsnorm": true, "post_layer_norm": true, "original_rope": true,
                       "apply_residual_connection_post_layernorm": false,
                       "add_bias_linear": false, "quantization_bit": 0, "pre_seq_len": null})",
    .interleaved_rope = true,
    .qkv_bias = {"add_qkv_bias"},
    .keys = {.vocab_size = "padded_vocab_size",
             .mlp_width = "ffn_hidden_size",
             .layer_count = "num_layers",
             .max_positions = "seq_length",
             .kv_heads = "multi_query_group_num",
             .head_dim = "kv_channels",
             .norm_epsilon = "layernorm_epsilon",
             .theta_ratio = "rope_ratio"},
    .names = {.root = "transformer.",
              .embedding = "embedding.word_embeddings",
              .final_norm = "encoder.final_layernorm",
              .head = "transformer.output_layer",
              .layers = "encoder.layers",
              .qkv = "self_attention.query_key_value",
              .attention_out = "self_attention.dense",
              .gate_up = "mlp.dense_h_to_4h",
              .down = "mlp.dense_4h_to_h"}};

constexpr std::string_view glm_defaults =
    R"({"max_position_embeddings": 131072, "num_key_value_heads": 2, "head_dim": 128,
        "rms_norm_eps": 1.5625e-7, "partial_rotary_factor": 0.5})";

constexpr Family glm = {.model_type = "glm",
                        .defaults = glm_defaults,
                        .interleaved_rope = true,
                        .qkv_bias = {"attention_bias", true},
                        .names = {.gate_up = "mlp.gate_up_proj"}};

constexpr Family glm4 = {.model_type = "glm4",
                         .gguf_architecture = "glm4",
                         .defaults = glm_defaults,
                         .interleaved_rope = true,
                         .qkv_bias = {"attention_bias", true},
                         .names = {.attention_out_norm = "post_self_attn_layernorm",
                                   .gate_up = "mlp.gate_up_proj",
                                   .mlp_out_norm = "post_mlp_layernorm"}};

constexpr Family gpt2 = {
    .model_type = "gpt2",
    .gguf_architecture = "gpt2",
    .other_classes = "GPT2LMHeadModel",
    .defaults = R"({"n_positions": 1024, "layer_norm_epsilon": 1e-5, "tie_word_embeddings": true})",
    .only_values = R"({"scale_attn_weights": true, "scale_attn_by_inverse_layer_idx": false,
                       "add_cross_attention": false})",
    .activation = Activation::gelu,
    .centered_norms = true,
    .qkv_bias = always,
    .attention_out_bias = always,
    .mlp_bias = always,
    .keys = {.width = "n_embd",
             .mlp_width = "n_inner",
             .layer_count = "n_layer",
             .max_positions = "n_positions",
             .query_heads = "n_head",
             .norm_epsilon = "layer_norm_epsilon",
             .activation = "activation_function"},
    .names = {.root = "transformer.",
              .embedding = "wte",
              .positions = "wpe",
              .final_norm = "ln_f",
              .layers = "h",
              .attention_norm = "ln_1",
              .qkv = "attn.c_attn",
              .attention_out = "attn.c_proj",
              .mlp_norm = "ln_2",
              .gate = {},
              .up = "mlp.c_fc",
              .down = "mlp.c_proj",
              .transposed = true}};

}  // namespace

std::span<const Family> families() {
  static constexpr Family table[] = {llama,  smollm3, mistral, mixtral, qwen2, qwen3, qwen3_moe,
                                     gemma3, phi3,    chatglm, glm,     glm4,  gpt2};
  return table;
}

}  // namespace troupe
