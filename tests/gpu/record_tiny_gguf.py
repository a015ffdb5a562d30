"""Runs llama.cpp's converter on a tiny checkpoint, and describes the file that it writes.

No weights are kept. Each tensor gets a recipe that gives the converter's very values from the
checkpoint's tensors, and tiny_gguf.cpp follows the recipes.
"""

import json
import re

import conversion
import gguf
import numpy as np


def convert(folder, config, class_name, options):
    (folder / "config.json").write_text(json.dumps(config | {"architectures": [class_name]}))
    # Gemma's converter counts the tokens. No other part of a tokenizer is needed.
    tokenizer = {"model": {"vocab": list(range(37))}, "added_tokens": []}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    path = folder / "model.gguf"
    converter = conversion.get_model_class(class_name)(
        folder, gguf.LlamaFileType.ALL_F32, path, **options
    )
    converter.set_vocab = lambda: None
    converter.write()
    return gguf.GGUFReader(path)


def recipes(tensors):
    """Yields each recipe and its values."""
    groups = {}
    for name, values in tensors.items():
        yield {"from": [name]}, values
        yield {"from": [name], "add": 1}, values + 1
        yield {"from": [name], "transposed": True}, values.T
        for heads in range(1, 8):
            if len(values) % (2 * heads) == 0:
                halves = values.reshape(heads, 2, len(values) // heads // 2, -1)
                yield {"from": [name], "interleaved_heads": heads}, halves.swapaxes(1, 2)
        groups.setdefault(re.sub(r"experts\.\d+", "", name), []).append(name)
        groups.setdefault(re.sub(r"\.[qkv]_proj", "", name) + "*", []).append(name)
    for names in groups.values():
        ordered = sorted(names, key=lambda name: name.replace(".q_proj", ".a_proj"))
        yield {"from": ordered}, np.concatenate([tensors[name] for name in ordered])


def describe_gguf(folder, config, class_name, options, tensors):
    reader = convert(folder, config, class_name, options)
    floats = {name: tensor.float().numpy() for name, tensor in tensors.items()}
    known = {}
    for recipe, values in recipes(floats):
        known.setdefault(values.tobytes(), recipe)
    described = {}
    for tensor in reader.tensors:
        if tensor.name.startswith("rope_"):
            recipe = {"values": tensor.data.tolist()}
        else:
            recipe = known[tensor.data.tobytes()]
        described[tensor.name] = {"shape": list(tensor.data.shape)} | recipe
    architecture = reader.fields["general.architecture"].contents()
    metadata = {
        key: field.contents()
        for key, field in reader.fields.items()
        if key.startswith((f"{architecture}.", "general.architecture"))
    }
    return {"metadata": metadata, "tensors": described}
