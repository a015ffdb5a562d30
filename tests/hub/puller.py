"""Runs `troupe pull` as a user would, in a home folder of its own."""

import os
import random
import subprocess
from pathlib import Path

from mock_hub import MODEL

ROOT = Path(__file__).resolve().parents[2]
TROUPE = Path(os.environ.get("TROUPE_BUILD_DIR", ROOT / "build")).resolve() / "troupe"

WEIGHTS = "model.safetensors"
NEEDED = {
    "config.json": b'{"model_type": "llama"}',
    "generation_config.json": b'{"eos_token_id": 2}',
    "tokenizer.json": b'{"model": {}}',
    "tokenizer_config.json": b'{"eos_token": "</s>"}',
    "chat_template.jinja": b"{{ messages[0].content }}",
    WEIGHTS: random.Random(1).randbytes(400_000),
}
UNNEEDED = {
    "README.md": b"# Tiny",
    "pytorch_model.bin": b"pickle",
    "onnx/model.onnx": b"graph",
    "consolidated.safetensors": b"the same weights again",
}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def without(files, *names):
    return {name: data for name, data in files.items() if name not in names}


class Puller:
    def __init__(self, home, endpoint):
        self.home = home
        self.cache = home / ".cache/huggingface/hub"
        self.model_folder = self.cache / "models--acme--tiny-chat"
        self.env = {"HOME": str(home), "HF_ENDPOINT": endpoint}

    def start(self, *flags, model=MODEL, **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [TROUPE, "pull", *flags, model]
        return subprocess.Popen(
            command, env=self.env, cwd=self.home, text=True, **streams | options
        )

    def finish(self, process):
        try:
            self.stdout, self.stderr = process.communicate(timeout=60)
        finally:
            process.kill()
        return process.returncode

    def pull(self, *flags, **options):
        """The folder that it printed."""
        assert self.finish(self.start(*flags, **options)) == 0, self.stderr
        return Path(self.stdout.removesuffix("\n"))

    def error(self, *flags, **options):
        """The one line that it failed with, after any progress."""
        assert self.finish(self.start(*flags, **options)) == 1, self.stderr
        assert self.stdout == ""
        lines = self.stderr.splitlines()
        [line] = [line for line in lines if not line.startswith(("Downloading ", "  "))]
        assert line.startswith("troupe: ")
        return line

    def partial_files(self):
        return list(self.model_folder.glob("blobs/*.incomplete"))
