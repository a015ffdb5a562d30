"""Checks the real vocabularies that the peer's source holds, in every kind of file."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
PEER = Path(os.environ.get("TROUPE_PEER_DIR", "~/.cache/troupe-peer")).expanduser()
BUILD = Path(os.environ.get("TROUPE_BUILD_DIR", HERE.parents[1] / "build"))
PYTHON = PEER / "torch/bin/python"

# Stretches of code points: ASCII, scripts, marks, spaces, emoji, and at last whole planes.
BLOCKS = [
    *[(0x00, 0x80), (0x20, 0x80), (0x61, 0x7B), (0x30, 0x3A), (0x80, 0x250), (0x300, 0x370)],
    *[(0x370, 0x530), (0x600, 0x980), (0xE00, 0xE80), (0x1100, 0x1200), (0x1AB0, 0x1AD0)],
    *[(0x1DC0, 0x2000), (0x2000, 0x2070), (0x3000, 0x3100), (0x4E00, 0x5200), (0xAC00, 0xD7A4)],
    *[(0xF900, 0x10000), (0x1F300, 0x1FB00), (0x100, 0xD800), (0x10000, 0x20000)],
    (0x20000, 0x34000),
]
WORDS = [" ", " ", "  ", "\n", "\r\n", "\t", "'s", "'LL", " the", "Hello", "12345", "你好，世界"]

pytestmark = pytest.mark.skipif(
    not (PEER / "llama/models").exists() or not PYTHON.exists(),
    reason=f"needs the peer's vocabularies and its Python in {PEER} (TROUPE_PEER_DIR)",
)


def random_text(rng):
    def run():
        block = rng.choice(BLOCKS)
        return "".join(chr(rng.randrange(*block)) for _ in range(rng.randint(1, 5)))

    return "".join(rng.choice([run(), rng.choice(WORDS)]) for _ in range(rng.randint(1, 16)))


@pytest.mark.parametrize("name", ["llama-spm", "phi-3", "llama-bpe", "qwen2", "gpt-2"])
def test_ids_equal_the_references(name, tmp_path):
    vocabulary = PEER / f"llama/models/ggml-vocab-{name}.gguf"
    written = Path(f"{vocabulary}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    lines = Path(f"{vocabulary}.out").read_text().splitlines()
    assert len(written) == len(lines) > 30
    rng = random.Random(name)
    texts = written + [random_text(rng) for _ in range(2000)] + ["\n" * 50_000]
    texts_file = tmp_path / "texts.json"
    texts_file.write_text(json.dumps(texts))

    def run(*command):
        return json.loads(subprocess.check_output(command, timeout=600))

    references = run(PYTHON, "-B", HERE / "real_reference.py", vocabulary, texts_file, tmp_path)
    references["gguf.json"][: len(lines)] = [list(map(int, line.split())) for line in lines]
    for source, expected in references.items():
        ours = run(BUILD / "tests/tokenizer/encode-texts", tmp_path / source, texts_file)["ids"]
        for text, our_ids, their_ids in zip(texts, ours, expected, strict=True):
            assert our_ids == their_ids, f"{source}: {text!a}"
