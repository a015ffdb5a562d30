"""Writes Llama checkpoints with random weights, of any shape and in each format."""

import functools
import json
import math
import pickle
import random
import struct
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Sizes = tuple[int, ...]  # Outermost first.


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    mlp_width: int
    heads: int
    kv_heads: int
    vocab_size: int
    context: int = 4096
    tied: bool = False


@dataclass(frozen=True)
class Type:
    gguf_id: int
    block_values: int
    block_bytes: int
    scales: tuple[int, ...] = ()  # Where a block keeps its F16 factors.


TYPES = {
    "F32": Type(0, 1, 4),
    "F16": Type(1, 1, 2),
    "BF16": Type(30, 1, 2),
    "Q8_0": Type(8, 32, 34, (0,)),
    "Q4_0": Type(2, 32, 18, (0,)),
    "Q2_K": Type(10, 256, 84, (80, 82)),
    "Q4_K": Type(12, 256, 144, (0, 2)),
    "Q6_K": Type(14, 256, 210, (208,)),
}
GGUF_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    **{f"self_attn.{part}_proj": f"attn_{part}" for part in "qkv"},
    **{f"mlp.{part}_proj": f"ffn_{part}" for part in ("gate", "up", "down")},
}


@dataclass(frozen=True)
class Tensor:
    sizes: Sizes
    type: str
    data: bytes | None = None  # Without it, the values are random.

    @property
    def byte_count(self) -> int:
        kind = TYPES[self.type]
        return math.prod(self.sizes) // kind.block_values * kind.block_bytes

    def pieces(self) -> Iterator[bytes]:
        pattern = self.data or random_blocks(self.type)
        for start in range(0, self.byte_count, len(pattern)):
            yield pattern[: self.byte_count - start]


@functools.cache
def random_blocks(type_name: str) -> bytes:
    """A prime number of blocks with small values, so that neighbouring rows differ."""
    kind, source = TYPES[type_name], random.Random(1)
    blocks = []
    for _ in range(65521):
        value = struct.pack("<e" if type_name == "F16" else "<f", source.gauss(0, 0.02))
        block = bytearray(source.randbytes(kind.block_bytes) if kind.scales else value)
        for place in kind.scales:
            block[place : place + 2] = struct.pack("<e", 1e-4)
        blocks.append(block[-kind.block_bytes :])
    return b"".join(blocks)


def tensors_of(shape: Shape, type_name: str) -> dict[str, Tensor]:
    width, kv_width = shape.width, shape.width // shape.heads * shape.kv_heads
    layer: dict[str, Sizes] = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (kv_width, width),
        "self_attn.v_proj": (kv_width, width),
        "self_attn.o_proj": (width, width),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (shape.mlp_width, width),
        "mlp.up_proj": (shape.mlp_width, width),
        "mlp.down_proj": (width, shape.mlp_width),
    }
    named: dict[str, Sizes] = {
        "model.embed_tokens": (shape.vocab_size, width),
        "model.norm": (width,),
    }
    if not shape.tied:
        named["lm_head"] = (shape.vocab_size, width)
    for index in range(shape.layers):
        named |= {f"model.layers.{index}.{name}": sizes for name, sizes in layer.items()}
    ones = Tensor((width,), "F32", struct.pack("<f", 1) * width)
    return {
        f"{name}.weight": Tensor(sizes, type_name) if len(sizes) == 2 else ones
        for name, sizes in named.items()
    }


def vocabulary(size: int) -> tuple[list[str], list[str]]:
    """Byte-level tokens and their merges: the bytes, then words of them, then an end token."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = [*map(chr, printable), *map(chr, range(256, 256 + 256 - len(printable)))]
    pairs = [divmod(number, 256) for number in range(size - 257)]
    merges = []
    for left, right in pairs:
        merges.append(f"{tokens[left]} {tokens[right]}")
        tokens.append(tokens[left] + tokens[right])
    return [*tokens, "<|stop|>"], merges


def write_pieces(path: Path, header: bytes, tensors: Iterable[Tensor], sparse: bool) -> None:
    """A sparse file has holes in place of its tensors."""
    with path.open("wb") as file:
        file.write(header)
        for tensor in tensors:
            end = file.tell() + padded(tensor.byte_count)
            if not sparse:
                file.writelines(tensor.pieces())
            file.seek(end)
        file.truncate()


def padded(size: int) -> int:
    return -(-size // 32) * 32


def gguf_value(value: Any) -> tuple[int, bytes]:
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    if isinstance(value, list):
        items = [gguf_value(item) for item in value]
        return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(item[1] for item in items)
    kind, letter = {bool: (7, "<?"), int: (4, "<I"), float: (6, "<f")}[type(value)]
    return kind, struct.pack(letter, value)


def gguf_metadata(shape: Shape) -> dict[str, Any]:
    tokens, merges = vocabulary(shape.vocab_size)
    return {
        "general.architecture": "llama",
        "llama.block_count": shape.layers,
        "llama.context_length": shape.context,
        "llama.embedding_length": shape.width,
        "llama.feed_forward_length": shape.mlp_width,
        "llama.attention.head_count": shape.heads,
        "llama.attention.head_count_kv": shape.kv_heads,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [1] * (len(tokens) - 1) + [3],
        "tokenizer.ggml.merges": merges,
        "tokenizer.ggml.eos_token_id": len(tokens) - 1,
    }


def write_gguf(
    path: Path, metadata: dict[str, Any], tensors: dict[str, Tensor], sparse: bool = False
) -> Path:
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata))
    for key, value in metadata.items():
        kind, data = gguf_value(value)
        header += gguf_value(key)[1] + struct.pack("<I", kind) + data
    records, offset = [], 0
    for name, tensor in tensors.items():
        for old, new in GGUF_NAMES.items():
            name = name.replace(old, new)
        rank, kind = len(tensor.sizes), TYPES[tensor.type].gguf_id
        fields = struct.pack(f"<I{rank}QIQ", rank, *reversed(tensor.sizes), kind, offset)
        records.append(gguf_value(name)[1] + fields)
        offset += padded(tensor.byte_count)
    header += b"".join(records)
    write_pieces(path, header.ljust(padded(len(header)), b"\0"), tensors.values(), sparse)
    return path


def write_safetensors(path: Path, tensors: dict[str, Tensor], sparse: bool = False) -> None:
    listing, offset = {}, 0
    for name, tensor in tensors.items():
        offsets = [offset, offset + tensor.byte_count]
        listing[name] = {"dtype": tensor.type, "shape": tensor.sizes, "data_offsets": offsets}
        offset += padded(tensor.byte_count)
    header = json.dumps(listing).encode()
    write_pieces(path, struct.pack("<Q", len(header)) + header, tensors.values(), sparse)


def write_pytorch(path: Path, tensors: dict[str, Tensor]) -> None:
    def plain(*values: object) -> bytes:
        return b"".join(pickle.dumps(value, 2)[2:-1] for value in values)

    records = b""
    for name, tensor in tensors.items():
        kind = {"F32": b"Float", "F16": b"Half", "BF16": b"BFloat16"}[tensor.type]
        storage = b"(%bctorch\n%bStorage\n%btQ" % (
            plain("storage"),
            kind,
            plain(name, "cpu", math.prod(tensor.sizes)),
        )
        view = plain(0, tensor.sizes, (*tensor.sizes[1:], 1), False, {})
        records += b"%bctorch._utils\n_rebuild_tensor_v2\n(%b%btR" % (plain(name), storage, view)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", b"\x80\x02}(%bu." % records)
        archive.writestr("model/version", "3\n")
        for name, tensor in tensors.items():
            with archive.open(f"model/data/{name}", "w", force_zip64=True) as member:
                member.writelines(tensor.pieces())


def write_settings(folder: Path, shape: Shape) -> None:
    """The config.json and tokenizer.json that go with safetensors or PyTorch weights."""
    tokens, merges = vocabulary(shape.vocab_size)
    config = {
        "model_type": "llama",
        "num_hidden_layers": shape.layers,
        "hidden_size": shape.width,
        "intermediate_size": shape.mlp_width,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "vocab_size": shape.vocab_size,
        "max_position_embeddings": shape.context,
        "tie_word_embeddings": shape.tied,
    }
    ids = {token: number for number, token in enumerate(tokens)}
    tokenizer = {
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        "decoder": {"type": "ByteLevel"},
        "model": {"type": "BPE", "vocab": ids, "merges": merges},
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
