"""Runs tests/grammar/tool, and writes a small vocabulary for it."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TROUPE_BUILD_DIR", ROOT / "build")).resolve()

# Tokens that cross the ends of terminals, or stop inside an escape or a character.
SPACELESS_TOKENS = r"""
    {" ": ":" ", "," "} "] "}, "}} "]} [" [[ ]] [{ }] }} }, ], {} [] "" ""} a" b": ab abc
    a": \" \\ \n \u \u00 \u0061 \ud83d \ude00 \ud83d\ude00 \"" \\" a\ 00 10 12 1. .5 .0 0, 1] 2} 5e
    e1 e- E+ -1 -0 true false null tr ue, ll] ll} é éa é" 温 😀 😀" aaaa
"""
AWKWARD_TOKENS = [
    *SPACELESS_TOKENS.split(),
    *["  ", " \n", '": ', '": "', '": {"', '": [', ', "', '", "', ' "', ' "a', " 1", " [", " {"],
    *[', "b": ', "1, 1", "], [", '}, {"', " true", " null}", '"a": 1, "a"', "\n}"],
    *[b"\xf0\x9f", b'\x98\x80"', b"\xa9\xc3", b'"\xe6', b"\xed\xa0", b"\xc0\xaf", b"\xf4\x90"],
]


def write_small_vocabulary(folder):
    """A byte-level tokenizer.json, small enough to try every token at most steps."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in visible]
    letters = {b: chr(b) for b in visible} | {b: chr(256 + i) for i, b in enumerate(hidden)}
    vocabulary, merges = [letters[byte] for byte in range(256)], []
    for token in AWKWARD_TOKENS:
        spelt = "".join(letters[b] for b in (token.encode() if isinstance(token, str) else token))
        for end in range(2, len(spelt) + 1):
            if spelt[:end] not in vocabulary:
                vocabulary.append(spelt[:end])
                merges.append([spelt[: end - 1], spelt[end - 1]])
    flags = dict.fromkeys(["normalized", "single_word", "lstrip", "rstrip"], False)
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}
    tokenizer = {
        "added_tokens": [{"id": len(vocabulary), "content": "<|end|>", "special": True, **flags}],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {token: number for number, token in enumerate(vocabulary)},
            "merges": merges,
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


class Tool:
    def __init__(self, vocabulary):
        self.vocabulary = vocabulary

    def check(self, cases, *flags):
        """For each (schema, instances), a result with `error` and `accepted`."""
        lines = [{"schema": s, "tests": [{"data": data} for data in all_]} for s, all_ in cases]
        return self.run("check", lines, flags)

    def walk(self, schemas, *flags):
        """For each schema, a result with `error`, `texts`, `unfinished` and `problems`."""
        return self.run("walk", [{"schema": schema} for schema in schemas], flags)

    def run(self, command, lines, flags):
        program = BUILD / "tests/grammar/tool/grammar-tool"
        done = subprocess.run(
            [program, command, self.vocabulary, "-", *map(str, flags)],
            input="".join(json.dumps(line) + "\n" for line in lines).encode(),
            capture_output=True,
            timeout=600,
        )
        results = [json.loads(line) for line in done.stdout.splitlines()]
        report = f"status {done.returncode}: {done.stderr.decode(errors='replace')[-2000:]}"
        assert len(results) == len(lines), f"{report}\nat {json.dumps(lines[len(results)])}"
        assert done.returncode == any(result.get("problems") for result in results), report
        return results


if __name__ == "__main__":
    write_small_vocabulary(Path(sys.argv[1]))
