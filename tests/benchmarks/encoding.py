"""Times encoding on one thread beside `tokenizers` 1.0, and prints a Markdown table.

Each run is a new process that loads the tokenizer and then encodes the text once, in pieces of a
long prompt's size. So neither side is timed on text that it has seen. Times are processor time.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[2]
PIECE_CHARACTERS = 20_000

# It prints what encode-texts does. Making Python's list of the ids is not timed.
REFERENCE = """
import json, sys, time, tokenizers
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1] + "/tokenizer.json").compile()
seconds, ids = 0, []
for text in json.load(open(sys.argv[2])):
    start = time.process_time()
    encoding = tokenizer.encode(text, add_special_tokens=False)
    seconds += time.process_time() - start
    ids.append(encoding.ids)
print(json.dumps({"seconds": seconds, "ids": ids}))
"""


def measure(commands: list[list[str]], folder: Path, text: str, rounds: int) -> list[float]:
    """Each command's median speed in MB/s."""
    pieces = [text[at : at + PIECE_CHARACTERS] for at in range(0, len(text), PIECE_CHARACTERS)]
    environment = os.environ | {"TOKENIZERS_PARALLELISM": "false", "RAYON_NUM_THREADS": "1"}
    seconds: list[list[float]] = [[] for _ in commands]
    first_ids = None
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(pieces, file)
        file.flush()
        order = list(enumerate(commands))
        for _ in range(rounds):
            for side, command in order:
                output = subprocess.check_output([*command, folder, file.name], env=environment)
                result = json.loads(output)
                first_ids = first_ids or result["ids"]
                if result["ids"] != first_ids:
                    sys.exit(f"The two give different ids with {folder}.")
                seconds[side].append(result["seconds"])
            order.reverse()
    return [len(text.encode()) / median(times) / 1e6 for times in seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each with a tokenizer.json")
    parser.add_argument("--text", type=Path, action="append", required=True, help="a UTF-8 file")
    parser.add_argument("--python", default=sys.executable, help="one with tokenizers 1.0")
    parser.add_argument("--program", default=str(ROOT / "build/tests/tokenizer/encode-texts"))
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    commands = [[args.program], [args.python, "-c", REFERENCE]]
    print("| Tokenizer | Text | Troupe, MB/s | `tokenizers`, MB/s | Ratio |\n|---|---|--:|--:|--:|")
    for folder in args.folders:
        for path in args.text:
            ours, theirs = measure(commands, folder, path.read_text("utf-8"), args.rounds)
            figures = f"{ours:.1f} | {theirs:.1f} | {ours / theirs:.2f}"
            print(f"| {folder.name} | {path.name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
