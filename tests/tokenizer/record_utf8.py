"""Records Python's decoding of damaged UTF-8 at every cut, for detokenizer_test.cpp."""

import json
import random
from pathlib import Path

# The bytes on both sides of every border in UTF-8's table.
BORDERS = bytes.fromhex("41 7f 80 8f 90 9f a0 bf c0 c1 c2 df e0 e1 ec ed ee ef f0 f1 f3 f4 f5 ff")


def main():
    rng = random.Random(1)
    samples = ["鬱 🦜 ฬ".encode()]
    samples += [
        bytes([lead, second, 0x80, 0xBF]) for lead in BORDERS[8:] for second in BORDERS[1:9]
    ]
    samples += [bytes(rng.choices(BORDERS + BORDERS[2:8], k=8)) for _ in range(40)]
    cases = [
        {
            "bytes": list(sample),
            "cuts": [sample[: size + 1].decode(errors="replace") for size in range(len(sample))],
        }
        for sample in samples
    ]
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    (Path(__file__).parent / "recorded_utf8.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
