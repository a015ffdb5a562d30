"""Compares Troupe's perplexity with llama.cpp's, on the same GGUF file and the same tokens.

llama-perplexity cuts the text into chunks and scores the second half of each. Troupe scores the
token ids that it saved. The exit status is 1 when the two differ by more than 1%.
"""

import argparse
import math
import re
import statistics
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

SCORER = Path(__file__).resolve().parents[2] / "build/tests/gpu/gpu-perplexity"
TOLERANCE = 0.01
HEADER = struct.Struct("<8s3i")  # A mark, the chunks' length, the vocabulary's size, the chunks.


def output_of(command: list[str], text: str = "") -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        command, input=text, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return done


def read_chunks(saved: Path) -> list[list[int]]:
    with saved.open("rb") as file:
        mark, length, _, count = HEADER.unpack(file.read(HEADER.size))
        if mark != b"_logits_":
            sys.exit("llama-perplexity saved its tokens in an unknown format")
        return [list(struct.unpack(f"<{length}i", file.read(4 * length))) for _ in range(count)]


def language_reference() -> str:
    """Python's own, which is long enough for over a hundred chunks. Its prose comes first."""
    prose = ["objects", "execmodel", "import", "exceptions", "comparisons"]
    return "\n".join(topics[name] for name in dict.fromkeys([*prose, *sorted(topics)]))


def run_peer(options: argparse.Namespace) -> tuple[float, list[list[int]]]:
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "logits"
        text = options.text or Path(folder) / "text"
        if not options.text:
            text.write_text(language_reference())
        command = [options.peer, "-m", options.gguf, "-f", str(text), "-t", str(options.threads)]
        command += ["-c", str(options.chunk_tokens), "--chunks", str(options.chunks)]
        done = output_of([*command, "--save-all-logits", str(saved)])
        found = re.search(r"Final estimate: PPL = ([0-9.]+)", done.stdout + done.stderr)
        if not found:
            sys.exit(f"llama-perplexity gave no result:\n{done.stderr[-2000:]}")
        return float(found[1]), read_chunks(saved)


def run_troupe(
    options: argparse.Namespace, quant: str, chunks: list[list[int]], kv_type: str = "f16"
) -> list[float]:
    lines = [" ".join(map(str, [len(chunk) // 2 + 1, *chunk])) for chunk in chunks]
    command = [str(options.scorer), options.gguf, quant, str(options.threads), kv_type]
    done = output_of(command, "\n".join(lines))
    print(done.stderr, end="", file=sys.stderr)
    return [float(line) for line in done.stdout.split()]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", help="llama.cpp's llama-perplexity")
    parser.add_argument("gguf")
    parser.add_argument("text", nargs="?", help="two chunks or more (default: Python's reference)")
    parser.add_argument("--chunks", type=int, default=16, help="at most")
    parser.add_argument("--chunk-tokens", type=int, default=512)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--scorer", type=Path, default=SCORER)
    parser.add_argument(
        "--bos",
        action="store_true",
        help="for a tokenizer that adds a first token: llama.cpp puts it at each chunk's start",
    )
    parser.add_argument(
        "--quant",
        nargs="+",
        default=[],
        choices=["exact", "q8", "q4"],
        help="also compare these with Troupe's own result by default; exact is --exact-weights",
    )
    parser.add_argument("--kv-type", choices=["q8"], help="also compare this with F16")
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    expected, chunks = run_peer(options)
    if options.bos:
        chunks = [[chunks[0][0], *chunk[1:]] for chunk in chunks]
    logprobs = run_troupe(options, "none", chunks)
    actual = math.exp(-statistics.fmean(logprobs))
    print(
        f"{Path(options.gguf).name}, {len(logprobs)} tokens: llama.cpp {expected:.4f}, "
        f"Troupe {actual:.4f}, ratio {actual / expected:.4f}"
    )
    passed = abs(actual / expected - 1) <= TOLERANCE
    for quant in options.quant:
        rounded = math.exp(-statistics.fmean(run_troupe(options, quant, chunks)))
        print(f"--quant {quant}: {rounded:.4f}, ratio to the default {rounded / actual:.4f}")
        passed = passed and (quant != "q8" or abs(rounded / actual - 1) <= TOLERANCE)
    if options.kv_type:
        narrow = math.exp(-statistics.fmean(run_troupe(options, "none", chunks, options.kv_type)))
        print(f"--kv-type {options.kv_type}: {narrow:.4f}, ratio to F16 {narrow / actual:.4f}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
