"""Records transformers' float32 logits for tiny seeded checkpoints in tiny_models.json.

The weights are not kept: tiny_model.cpp makes the same ones from each tensor's name and shape.
Usage: PYTHONPATH=LLAMA_CPP:LLAMA_CPP/gguf-py python record_tiny_models.py [FOLDER_TO_KEEP_FILES]
(needs torch, transformers and llama.cpp's source, for its converter)
"""

import json
import math
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import torch
import transformers
from record_tiny_gguf import describe_gguf
from safetensors.torch import load_file, save_file
from tiny_cases import CASES

TYPES = {"F32": (torch.float32, 20), "F16": (torch.float16, 10), "BF16": (torch.bfloat16, 7)}
POSITIONS = [0, 1, 15, 16, 70, 127, 128, 149]
TOKENS = [(7 * i * i + 3 * i + i // 5) % 37 for i in range(POSITIONS[-1] + 1)]

# transformers has no class for ChatGLM3, so its tensors are given to the GLM class.
CHATGLM_NAMES = {
    "model.embed_tokens": "transformer.embedding.word_embeddings",
    "model.norm": "transformer.encoder.final_layernorm",
    "lm_head": "transformer.output_layer",
    "model.layers": "transformer.encoder.layers",
    "self_attn.o_proj": "self_attention.dense",
    "gate_up_proj": "dense_h_to_4h",
    "down_proj": "dense_4h_to_h",
} | {f"self_attn.{part}_proj": "self_attention.query_key_value" for part in "qkv"}


def seeded_tensor(name, shape, element_type):
    """Fractions short enough to be exact in the type; norms and biases are far from 1, 0."""
    dtype, bits = TYPES[element_type]
    state = 0
    for byte in name.encode():
        state = (state * 131 + byte) % 2**64
    scale = 0.25 if len(shape) == 2 and any(map(str.isdigit, name)) else 1.0
    values = []
    for _ in range(math.prod(shape)):
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        fraction = (state >> (63 - bits)) / 2**bits
        values.append(fraction if "norm" in name else (fraction - 1) * scale)
    return torch.tensor(values, dtype=dtype).reshape(shape)


def load_chatglm(case):
    config = case.config
    model = transformers.GlmForCausalLM(
        transformers.GlmConfig(
            vocab_size=config["padded_vocab_size"],
            hidden_size=config["hidden_size"],
            intermediate_size=config["ffn_hidden_size"],
            num_hidden_layers=config["num_layers"],
            num_attention_heads=config["num_attention_heads"],
            num_key_value_heads=config["multi_query_group_num"],
            head_dim=config["kv_channels"],
            rms_norm_eps=config["layernorm_epsilon"],
            rope_theta=10000.0 * config.get("rope_ratio", 1),
            pad_token_id=0,
        )
    )
    parts = {}
    for name, value in model.state_dict().items():
        own = name
        for old, new in CHATGLM_NAMES.items():
            own = own.replace(old, new)
        parts.setdefault(own, []).append(value)
    tensors = {}
    for name, values in parts.items():
        tensors[name] = seeded_tensor(name, torch.cat(values).shape, case.element_type)
        for value, rows in zip(values, tensors[name].split(list(map(len, values))), strict=True):
            value.copy_(rows)
    return model.eval(), tensors


def load_with_transformers(case, folder):
    loaded = transformers.AutoConfig.from_pretrained(folder)
    blank = transformers.AutoModelForCausalLM.from_config(loaded)
    state = blank.state_dict()
    if loaded.model_type in ("mixtral", "qwen3_moe", "gemma3"):  # Their files have other names.
        blank.save_pretrained(folder / "blank")
        state = load_file(folder / "blank/model.safetensors")
    shapes = {
        name.removeprefix(case.drop_prefix): value.shape
        for name, value in state.items()
        if name not in case.left_out and "vision" not in name
    }
    tensors = {
        name: seeded_tensor(name, shape, case.element_type) for name, shape in shapes.items()
    }
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert all("vision" in name for name in report["missing_keys"]), report
    assert not report["unexpected_keys"], report
    return model, tensors


def run(model, f16_cache):
    exact = torch.nn.functional.scaled_dot_product_attention

    def attend(query, key, value, **options):
        if f16_cache:
            key, value = key.half().float(), value.half().float()
        return exact(query, key, value, **options)

    with torch.no_grad(), mock.patch("torch.nn.functional.scaled_dot_product_attention", attend):
        return model(torch.tensor([TOKENS])).logits[0, POSITIONS]


def record(case, folder):
    (folder / "config.json").write_text(json.dumps(case.config))
    if case.config["model_type"] == "chatglm":
        model, tensors = load_chatglm(case)
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    else:
        model, tensors = load_with_transformers(case, folder)
    logits = run(model, case.f16_cache)
    result = {
        "config": case.config,
        "type": case.element_type,
        "tensors": {name: list(tensor.shape) for name, tensor in tensors.items()},
        "max_model_len": case.max_model_len,
        "tokens": TOKENS,
        "positions": POSITIONS,
        "logits": [round(value, 4) for value in logits.flatten().tolist()],
    }
    if case.gguf is not None:
        class_name = case.config.get("architectures", [type(model).__name__])[0]
        result["gguf"] = describe_gguf(folder, case.config, class_name, case.gguf, tensors)
    return result


def main():
    lines = []
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            lines.append(
                f'"{name}":{json.dumps(record(case, Path(folder)), separators=(",", ":"))}'
            )
            if len(sys.argv) > 1:
                shutil.copytree(folder, Path(sys.argv[1], name), dirs_exist_ok=True)
    Path(__file__).with_name("tiny_models.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
