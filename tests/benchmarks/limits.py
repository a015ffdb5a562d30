"""The machine's measured rates, and the least time that they allow a model's steps."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

BITS_PER_WEIGHT = {
    "F32": 32,
    "F16": 16,
    "BF16": 16,
    "Q8_0": 8.5,
    "Q6_K": 6.5625,
    "Q5_K": 5.5,
    "Q5_0": 5.5,
    "Q4_1": 5,
    "Q4_K": 4.5,
    "Q4_0": 4.5,
}


@dataclass(frozen=True)
class Rates:
    """Bytes and operations each second. A multiply-add is two operations."""

    read: float
    f32: float
    int8: float


@dataclass(frozen=True)
class Shape:
    """A Llama-like model whose output head is also its embedding."""

    layers: int
    width: int
    mlp_width: int
    heads: int
    kv_heads: int
    head_dim: int
    vocab_size: int
    weight_bytes: float


def measure_rates(threads: int) -> Rates:
    source = Path(__file__).with_name("limits_probe.cpp")
    native = "-mcpu=native" if os.uname().machine == "aarch64" else "-march=native"
    # With a tuning for Zen, g++ would split each multiply-add of a chain in two.
    flags = ["-std=c++20", "-O2", native, "-mtune=generic", "-ffp-contract=fast", "-pthread"]
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder) / "probe"
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", probe], check=True)
        return Rates(**json.loads(subprocess.check_output([probe, str(threads)])))


def read_shape(troupe: str, gguf: Path) -> Shape:
    model = json.loads(subprocess.check_output([troupe, "inspect", "--json", gguf]))
    counts = model["files"]["weights_by_type"]
    if unknown := counts.keys() - BITS_PER_WEIGHT.keys():
        raise ValueError(f"{gguf} has weights in {min(unknown)}, whose size limits.py lacks")
    sizes = {name: model[name] for name in Shape.__annotations__ if name != "weight_bytes"}
    return Shape(**sizes, weight_bytes=sum(n * BITS_PER_WEIGHT[t] / 8 for t, n in counts.items()))


@dataclass(frozen=True)
class Limit:
    """Products run at the int8 rate and attention at the f32 rate, with keys and values in F16.

    A step takes the longer of its arithmetic and its reading. Nothing else costs anything.
    """

    rates: Rates
    shape: Shape

    def step_s(self, tokens: int, depth: float, sampled: int, kv_tokens: float) -> float:
        """Each token attends to `depth` positions, on average, and `kv_tokens` are read."""
        s = self.shape
        attention_width = s.heads * s.head_dim
        kv_width = 2 * s.kv_heads * s.head_dim
        layer_weights = s.width * (2 * attention_width + kv_width + 3 * s.mlp_width)
        products = 2 * (tokens * s.layers * layer_weights + sampled * s.width * s.vocab_size)
        attention = 4 * tokens * depth * s.layers * attention_width
        read = s.weight_bytes + 2 * kv_tokens * s.layers * kv_width
        return max(products / self.rates.int8 + attention / self.rates.f32, read / self.rates.read)

    def prompts_s(self, count: int, length: int, shared: int = 0) -> float:
        """Prompts of `length` tokens, after `shared` that are in the cache."""
        return self.step_s(count * length, shared + length / 2, count, shared)

    def decode_s(self, streams: int, before: int, tokens: int, shared: int = 0) -> float:
        """From each stream's first token to its last."""
        own = before + tokens / 2
        return (tokens - 1) * self.step_s(streams, shared + own, streams, shared + streams * own)

    def prompt_rate(self, length: int) -> float:
        return length / self.prompts_s(1, length)

    def decode_rate(self, before: int, tokens: int) -> float:
        return (tokens - 1) / self.decode_s(1, before, tokens)

    def output_rate(self, streams: int, before: int, tokens: int, shared: int = 0) -> float:
        seconds = self.prompts_s(1, shared) if shared else 0
        seconds += self.prompts_s(streams, before, shared)
        return streams * tokens / (seconds + self.decode_s(streams, before, tokens, shared))
