"""The tiny checkpoints that record_tiny_models.py records."""

from dataclasses import dataclass


@dataclass
class Case:
    config: dict
    element_type: str
    left_out: tuple = ()  # Tensors that the file lacks.
    gguf: dict | None = None  # Options for llama.cpp's converter, to record a GGUF form too.
    max_model_len: int = 0
    drop_prefix: str = ""  # From the tensors' names.
    f16_cache: bool = False  # For a case that magnifies the rounding of Troupe's KV cache.


LLAMA = {
    "model_type": "llama",
    "vocab_size": 37,
    "hidden_size": 48,
    "intermediate_size": 80,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
    "max_position_embeddings": 512,
    "rms_norm_eps": 0.01,
}
GROUPED = LLAMA | {"num_attention_heads": 4, "num_key_value_heads": 2}
DEFAULTS = {
    key: value
    for key, value in LLAMA.items()
    if key not in ("num_key_value_heads", "rms_norm_eps", "max_position_embeddings")
}
ODD = {
    "hidden_size": 35,
    "intermediate_size": 51,
    "num_hidden_layers": 3,
    "num_attention_heads": 7,
    "head_dim": 22,
    "attention_bias": True,
    "mlp_bias": True,
}
TIED = {"tie_word_embeddings": True}
NO_HEAD = ("lm_head.weight",)

QWEN2 = GROUPED | {"model_type": "qwen2"}
QWEN3 = GROUPED | {"model_type": "qwen3", "head_dim": 20, "rope_theta": 1e4}
QWEN3_MOE = QWEN3 | {
    "model_type": "qwen3_moe",
    "num_experts": 5,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 24,
}
MIXTRAL = GROUPED | {
    "model_type": "mixtral",
    "intermediate_size": 40,
    "num_local_experts": 4,
    "num_experts_per_tok": 2,
    "rope_theta": 3000.0,
}
GEMMA3 = GROUPED | {
    "model_type": "gemma3_text",
    "head_dim": 16,
    "query_pre_attn_scalar": 16,
    "sliding_window": 20,
}
PHI3 = GROUPED | {"model_type": "phi3", "rope_theta": 1e4, "pad_token_id": 0}
GLM = GROUPED | {"head_dim": 12, "pad_token_id": 0}
CHATGLM = {
    "model_type": "chatglm",
    "architectures": ["ChatGLMModel"],
    "padded_vocab_size": 37,
    "hidden_size": 48,
    "ffn_hidden_size": 80,
    "num_layers": 2,
    "num_attention_heads": 4,
    "kv_channels": 12,
    "multi_query_attention": True,
    "multi_query_group_num": 2,
    "seq_length": 512,
    "layernorm_epsilon": 0.01,
    "add_bias_linear": False,
    "add_qkv_bias": True,
    "apply_query_key_layer_scaling": True,
    "original_rope": True,
    "rmsnorm": True,
    "tie_word_embeddings": False,
}
GPT2 = {
    "model_type": "gpt2",
    "vocab_size": 37,
    "n_embd": 48,
    "n_layer": 2,
    "n_head": 3,
    "n_positions": 512,
    "n_ctx": 512,
    "layer_norm_epsilon": 0.01,
}

LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 64}
YARN_SETTINGS = {"beta_fast": 6.0, "beta_slow": 0.5, "truncate": False, "attention_factor": 1.4}
LONGROPE = {
    "type": "longrope",
    "short_factor": [1.0, 1.2, 1.5, 2.0, 2.5, 3.0],
    "long_factor": [1.5, 2.5, 4.0, 7.0, 11.0, 20.0],
}

CASES = {
    "llama": Case(LLAMA | {"rope_theta": 1000}, "BF16", gguf={}),
    "defaults": Case(DEFAULTS, "F16"),
    "odd sizes and biases": Case(LLAMA | ODD, "F32", gguf={}),
    "tied": Case(LLAMA | TIED, "F16", NO_HEAD, gguf={}),
    "tied, with only a head": Case(LLAMA | TIED, "BF16", ("model.embed_tokens.weight",)),
    "tied, with another head": Case(LLAMA | TIED, "BF16"),
    "linear rope_scaling": Case(
        LLAMA | {"rope_scaling": {"type": "linear", "factor": 4}}, "F32", gguf={}
    ),
    "linear rope_parameters": Case(
        LLAMA | {"rope_parameters": {"rope_type": "linear", "factor": 2.5, "rope_theta": 300.0}},
        "F16",
    ),
    "llama3 rope_scaling": Case(
        LLAMA | {"rope_theta": 500.0, "rope_scaling": LLAMA3}, "BF16", gguf={}
    ),
    "llama3 rope_parameters": Case(
        LLAMA | {"rope_parameters": LLAMA3 | {"rope_theta": 2000.0}}, "F32"
    ),
    "yarn rope_scaling": Case(QWEN2 | {"rope_theta": 200.0, "rope_scaling": YARN}, "BF16", gguf={}),
    "yarn rope_parameters": Case(
        QWEN3 | {"rope_parameters": YARN | YARN_SETTINGS | {"rope_theta": 300.0}},
        "F16",
        gguf={},
        f16_cache=True,
    ),
    "yarn with mscale": Case(
        LLAMA | {"rope_scaling": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}}, "F16"
    ),
    "longrope rope_scaling": Case(
        PHI3 | {"original_max_position_embeddings": 64, "rope_scaling": LONGROPE}, "BF16", gguf={}
    ),
    "longrope rope_parameters, partial, in a short context": Case(
        PHI3
        | {"num_attention_heads": 3, "num_key_value_heads": 1, "partial_rotary_factor": 0.75}
        | {"original_max_position_embeddings": 160, "rope_parameters": LONGROPE},
        "F16",
        gguf={},
        max_model_len=160,
    ),
    "smollm3": Case(
        GROUPED
        | TIED
        | {"model_type": "smollm3", "num_hidden_layers": 4}
        | {"rope_theta": 5e4, "pad_token_id": 0},
        "BF16",
        NO_HEAD,
        gguf={},
    ),
    "mistral": Case(GROUPED | {"model_type": "mistral", "sliding_window": 20}, "BF16"),
    "mistral, with no window": Case(
        GROUPED | {"model_type": "mistral", "sliding_window": None, "head_dim": 10}, "F16", gguf={}
    ),
    "mixtral": Case(MIXTRAL, "BF16", gguf={}),
    "qwen2": Case(
        QWEN2 | {"rope_theta": 1e6, "use_sliding_window": False, "sliding_window": 8},
        "BF16",
        gguf={"fuse_qkv": True},
    ),
    "qwen2, tied": Case(
        QWEN2 | TIED | {"rope_parameters": {"rope_type": "default", "rope_theta": 50.0}},
        "F16",
        NO_HEAD,
    ),
    "qwen2, with a window": Case(
        QWEN2 | {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}, "BF16"
    ),
    "qwen3": Case(QWEN3, "BF16", gguf={}),
    "qwen3_moe": Case(QWEN3_MOE | {"norm_topk_prob": True}, "BF16", gguf={}),
    "qwen3_moe, with a plain layer": Case(QWEN3_MOE | {"mlp_only_layers": [0]}, "F16"),
    "gemma3": Case(
        GEMMA3
        | {"num_hidden_layers": 6, "rope_theta": 2000.0, "rope_local_base_freq": 100.0}
        | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}}
        | {"rms_norm_eps": 2.0},  # Softens attention: six sharp layers magnify any rounding.
        "BF16",
        NO_HEAD,
        gguf={},
    ),
    "gemma3 rope_parameters": Case(
        GEMMA3
        | {"query_pre_attn_scalar": 40, "layer_types": ["full_attention", "sliding_attention"]}
        | {
            "rope_parameters": {
                "full_attention": {"rope_type": "linear", "factor": 2.0, "rope_theta": 900.0},
                "sliding_attention": {"rope_type": "default", "rope_theta": 60.0},
            }
        },
        "F32",
        NO_HEAD,
    ),
    "gemma3 that sees images": Case(
        {
            "model_type": "gemma3",
            "architectures": ["Gemma3ForConditionalGeneration"],
            "text_config": GEMMA3 | {"sliding_window_pattern": 2},
            "vision_config": {
                "model_type": "siglip_vision_model",
                "hidden_size": 12,
                "intermediate_size": 12,
                "num_hidden_layers": 1,
            },
        },
        "BF16",
    ),
    "phi3": Case(
        PHI3 | {"sliding_window": 30, "original_max_position_embeddings": 512}, "BF16", gguf={}
    ),
    "chatglm3": Case(CHATGLM, "F16", gguf={}),
    "chatglm with rope_ratio": Case(CHATGLM | {"rope_ratio": 500}, "BF16", gguf={}),
    "glm": Case(GLM | {"model_type": "glm"}, "BF16"),
    "glm4": Case(GLM | {"model_type": "glm4", "rope_theta": 700.0}, "BF16", gguf={}),
    "gpt2": Case(GPT2, "F32", NO_HEAD, gguf={}, drop_prefix="transformer."),
    "gpt2, with a prefix": Case(GPT2 | {"n_inner": 70}, "F16", NO_HEAD),
}
