"""Measures the peak memory of loading a model in each format, against 1.15 x weights + 100 MB.

The checkpoints are synthetic. Each is written, served, asked for a few tokens and deleted.
The peak is the server's highest resident size until it is ready, mapped files included.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import synthetic
from servers import running
from synthetic import Shape

SHAPES = {
    "smollm2-135m": Shape(30, 576, 1536, 9, 3, 49152, 8192, tied=True),
    "qwen2.5-0.5b": Shape(24, 896, 4864, 14, 2, 151936, 32768, tied=True),
    "llama-3.2-1b": Shape(16, 2048, 8192, 32, 8, 128256, 131072, tied=True),
    "llama-3.1-8b": Shape(32, 4096, 14336, 32, 8, 128256, 131072),
}
CASES = [
    *(f"safetensors:BF16:{quant}" for quant in ("none", "q8", "q4")),
    *(f"pytorch:F16:{quant}" for quant in ("none", "q8")),
    *(f"gguf:{kind}:none" for kind in ("BF16", "Q8_0", "Q4_0", "Q4_K", "Q6_K")),
]


def write_model(folder: Path, shape: Shape, layout: str, kind: str) -> None:
    tensors = synthetic.tensors_of(shape, kind)
    size = sum(tensor.byte_count for tensor in tensors.values())
    if shutil.disk_usage(folder).free < size + 10**9:
        sys.exit(f"the model needs {size / 1e9:.1f} GB in {folder}; set TMPDIR to a larger disk")
    if layout == "gguf":
        synthetic.write_gguf(folder / "model.gguf", synthetic.gguf_metadata(shape), tensors)
        return
    synthetic.write_settings(folder, shape)
    if layout == "pytorch":
        synthetic.write_pytorch(folder / "pytorch_model.bin", tensors)
    else:
        synthetic.write_safetensors(folder / "model.safetensors", tensors)


def measure(troupe: str, shape: Shape, case: str) -> bool:
    layout, kind, quant = case.split(":")
    with tempfile.TemporaryDirectory() as folder:
        write_model(Path(folder), shape, layout, kind)
        model = [folder, "--quant", quant, "--max-model-len", "4096"]
        described = json.loads(subprocess.check_output([troupe, "inspect", *model, "--json"]))
        weights: float = described["memory"]["weight_bytes"] / 1e6
        with running([troupe, "serve", *model], "/ready") as server:
            status = Path(f"/proc/{server.pid}/status").read_text()
            reply = server.generate(list(range(300, 308)), 9)
    peak = int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024 / 1e6
    limit = 1.15 * weights + 100
    speed = (reply.output_tokens - 1) / (reply.last_token - reply.first_token)
    print(
        f"| {layout} | {kind} | {quant} | {weights:.0f} | {peak:.0f} | {limit:.0f} "
        f"| {server.startup_s:.1f} | {speed:.1f} |",
        flush=True,
    )
    return peak < limit


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--troupe", default="build/troupe")
    parser.add_argument("--shape", choices=SHAPES, default="llama-3.2-1b")
    parser.add_argument("cases", nargs="*", default=CASES, metavar="FORMAT:TYPE:QUANT")
    options = parser.parse_args()
    shape = SHAPES[options.shape]
    print("| Format | Type | --quant | Weights, MB | Peak, MB | Limit, MB | Start, s | Tokens/s |")
    print("|---|---|---|--:|--:|--:|--:|--:|")
    results = [
        measure(options.troupe, shape, case)
        for case in options.cases
        if shape.width % synthetic.TYPES[case.split(":")[1]].block_values == 0
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
