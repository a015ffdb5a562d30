"""Records transformers' float32 logits for tiny seeded checkpoints in tiny_models.json.

The weights are not kept: tiny_model.cpp makes the same ones from each tensor's name and shape.
Usage: python record_tiny_models.py (needs torch and transformers)
"""

import json
import math
import tempfile
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

TYPES = {"F32": (torch.float32, 20), "F16": (torch.float16, 10), "BF16": (torch.bfloat16, 7)}
POSITIONS = [0, 1, 15, 16, 70, 127, 128, 149]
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
QWEN2 = LLAMA | {"model_type": "qwen2", "num_attention_heads": 4, "num_key_value_heads": 2}
TIED = {"tie_word_embeddings": True}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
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
DEFAULTS = {
    key: value
    for key, value in LLAMA.items()
    if key not in ("num_key_value_heads", "rms_norm_eps", "max_position_embeddings")
}

# Name: config, element type, tensors left out of the file.
CASES = {
    "llama": (LLAMA | {"rope_theta": 1000}, "BF16", []),
    "defaults": (DEFAULTS, "F16", []),
    "odd sizes and biases": (LLAMA | ODD, "F32", []),
    "tied": (LLAMA | TIED, "F16", ["lm_head.weight"]),
    "tied, with only a head": (LLAMA | TIED, "BF16", ["model.embed_tokens.weight"]),
    "tied, with another head": (LLAMA | TIED, "BF16", []),
    "linear rope_scaling": (LLAMA | {"rope_scaling": {"type": "linear", "factor": 4}}, "F32", []),
    "linear rope_parameters": (
        LLAMA | {"rope_parameters": {"rope_type": "linear", "factor": 2.5, "rope_theta": 300.0}},
        "F16",
        [],
    ),
    "llama3 rope_scaling": (LLAMA | {"rope_theta": 500.0, "rope_scaling": LLAMA3}, "BF16", []),
    "llama3 rope_parameters": (
        LLAMA | {"rope_parameters": LLAMA3 | {"rope_theta": 2000.0}},
        "F32",
        [],
    ),
    "qwen2": (
        QWEN2 | {"rope_theta": 1e6, "use_sliding_window": False, "sliding_window": 8},
        "BF16",
        [],
    ),
    "qwen2, tied": (
        QWEN2 | TIED | {"rope_parameters": {"rope_type": "default", "rope_theta": 50.0}},
        "F16",
        ["lm_head.weight"],
    ),
}


def seeded_tensor(name, shape, element_type):
    """Fractions short enough to be exact in the type; norms and biases are far from 1, 0."""
    dtype, bits = TYPES[element_type]
    state = 0
    for byte in name.encode():
        state = (state * 131 + byte) % 2**64
    scale = 0.25 if "_proj.weight" in name else 1.0
    values = []
    for _ in range(math.prod(shape)):
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        fraction = (state >> (63 - bits)) / 2**bits
        values.append(fraction if "norm" in name else (fraction - 1) * scale)
    return torch.tensor(values, dtype=dtype).reshape(shape)


def record(config, element_type, left_out):
    tokens = [(7 * i * i + 3 * i + i // 5) % config["vocab_size"] for i in range(POSITIONS[-1] + 1)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        loaded = transformers.AutoConfig.from_pretrained(folder)
        state = transformers.AutoModelForCausalLM.from_config(loaded).state_dict()
        shapes = {name: list(value.shape) for name, value in state.items() if name not in left_out}
        tensors = {name: seeded_tensor(name, shape, element_type) for name, shape in shapes.items()}
        save_file(tensors, Path(folder, "model.safetensors"), {"format": "pt"})
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        with torch.no_grad():
            logits = model(torch.tensor([tokens])).logits[0, POSITIONS]
    return {
        "config": config,
        "type": element_type,
        "tensors": shapes,
        "tokens": tokens,
        "positions": POSITIONS,
        "logits": [round(value, 4) for value in logits.flatten().tolist()],
    }


def main():
    lines = (
        f'"{name}":{json.dumps(record(*case), separators=(",", ":"))}'
        for name, case in CASES.items()
    )
    Path(__file__).with_name("tiny_models.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
