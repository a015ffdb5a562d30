"""Compares Troupe's token masks with llguidance's on one file of schemas, as Markdown tables.

It needs `pip install llguidance`. Each pass is a new process, so every cache starts empty.
"""

import argparse
import ctypes
import gzip
import json
import math
import subprocess
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from statistics import fmean, median
from time import perf_counter_ns
from typing import Any

import llguidance
from compare import ROOT, processor_name

Line = dict[str, Any]  # Of the file, or of `troupe grammar check`'s output.

SPACING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def read_cases(file: Path) -> list[Line]:
    data = file.read_bytes()
    lines = (gzip.decompress(data) if file.suffix == ".gz" else data).splitlines()
    return [json.loads(line) for line in lines if line.strip()]


class Peer:
    """Does what `troupe grammar check` does, with llguidance."""

    def __init__(self, model: Path) -> None:
        self.tokenizer = llguidance.LLTokenizer(str(model / "tokenizer.json"))
        self.mask = (ctypes.c_uint32 * math.ceil(self.tokenizer.vocab_size / 32))()
        self.address, self.size = ctypes.addressof(self.mask), ctypes.sizeof(self.mask)
        # What Python adds to any call, as seen on one that does nothing, is not llguidance's cost.
        idle = llguidance.LLMatcher(self.tokenizer, llguidance.LLMatcher.grammar_from_regex("a"))
        self.overhead_ns = median(self.idle_call_ns(idle.is_error) for _ in range(10_000))

    @staticmethod
    def idle_call_ns(call: Callable[[], object]) -> int:
        start = perf_counter_ns()
        call()
        return perf_counter_ns() - start

    def next_mask_us(self, matcher: Any) -> float:
        fill, address, size = matcher.unsafe_compute_mask_ptr, self.address, self.size
        start = perf_counter_ns()
        fill(address, size)
        return max(perf_counter_ns() - start - self.overhead_ns, 0) / 1000

    def feed(self, matcher: Any, data: object, mask_us: list[float]) -> bool:
        for token in self.tokenizer.tokenize_str(json.dumps(data, ensure_ascii=False)):
            mask_us.append(self.next_mask_us(matcher))
            if not self.mask[token // 32] >> token % 32 & 1 or not matcher.consume_token(token):
                return False
        mask_us.append(self.next_mask_us(matcher))
        return bool(matcher.is_accepting())

    def check(self, case: Line) -> Line:
        result: Line = {"error": None, "accepted": [], "mask_us": []}
        schema = json.dumps(case["schema"])
        try:
            grammar = llguidance.LLMatcher.grammar_from_json_schema(schema, overrides=SPACING)
        except ValueError as error:
            return result | {"error": str(error)}
        start = perf_counter_ns()
        matcher = llguidance.LLMatcher(self.tokenizer, grammar, log_level=0)
        first_mask_us = self.next_mask_us(matcher)
        result["compile_us"] = (perf_counter_ns() - start) / 1000
        if matcher.is_error():
            return result | {"error": matcher.get_error()}
        for test in case.get("tests", []):
            # A reset keeps the automata that earlier instances built; a copy would lose them.
            if matcher.is_error() or not matcher.reset():
                matcher = llguidance.LLMatcher(self.tokenizer, grammar, log_level=0)
            result["accepted"].append(self.feed(matcher, test["data"], result["mask_us"]))
        if result["mask_us"]:
            result["mask_us"][0] = first_mask_us
        return result


def run_pass(command: list[str]) -> list[Line]:
    done = subprocess.run(command, capture_output=True)
    if done.returncode != 0:
        sys.exit(f"masks.py: {command[0]} failed: {done.stderr.decode(errors='replace')}")
    return [json.loads(line) for line in done.stdout.splitlines()]


def mistakes(case: Line, result: Line) -> list[bool]:
    """The verdicts that contradict their labels."""
    pairs = zip(case.get("tests", []), result["accepted"], strict=False)
    return [verdict for test, verdict in pairs if test.get("valid", verdict) != verdict]


def passes(case: Line, result: Line) -> bool:
    return not result["error"] and not mistakes(case, result)


def figures(results: list[Line]) -> dict[str, float]:
    compiled = [result for result in results if not result["error"]]
    masks = sorted(us for result in compiled for us in result["mask_us"])
    if not masks:
        sys.exit("masks.py: there are no masks to compare; give schemas that have tests")
    return {
        "Mask mean": fmean(masks),
        "Mask p50": median(masks),
        "Mask p99": masks[math.ceil(0.99 * len(masks)) - 1],
        "First mask p50": median(result["compile_us"] for result in compiled),
    }


def print_verdicts(cases: list[Line], results: dict[str, list[Line]]) -> None:
    print(
        "| Engine | Passed | Refused | Valid rejected | Invalid accepted |\n|---|--:|--:|--:|--:|"
    )
    for name, lines in results.items():
        pairs = list(zip(cases, lines, strict=True))
        wrong = [one for case, line in pairs if not line["error"] for one in mistakes(case, line)]
        passed = sum(passes(*pair) for pair in pairs)
        refused = sum(bool(line["error"]) for line in lines)
        print(f"| {name} | {passed} | {refused} | {wrong.count(False)} | {wrong.count(True)} |")


def print_times(title: str, ours: list[dict[str, float]], theirs: list[dict[str, float]]) -> None:
    print(f"\n| {title}, in µs | Troupe | llguidance | Ratio |\n|---|--:|--:|--:|")
    for name in ours[0]:
        sides = [[round_[name] for round_ in side] for side in (ours, theirs)]
        cells = [f"{median(side):.1f} ({min(side):.1f} to {max(side):.1f})" for side in sides]
        print(f"| {name} | {' | '.join(cells)} | {median(sides[0]) / median(sides[1]):.2f} |")


def compare(arguments: argparse.Namespace) -> None:
    cases = read_cases(arguments.file)
    inputs = [str(arguments.model), str(arguments.file)]
    commands = {
        "Troupe": [arguments.troupe, "grammar", "check", *inputs],
        "llguidance": [sys.executable, __file__, "--peer-pass", *inputs],
    }
    over_all: dict[str, list[dict[str, float]]] = {name: [] for name in commands}
    over_shared: dict[str, list[dict[str, float]]] = {name: [] for name in commands}
    for number in range(arguments.rounds):
        print(f"Round {number + 1} of {arguments.rounds}", file=sys.stderr)
        order = reversed(commands) if number % 2 else commands  # To cancel drift.
        results = {name: run_pass(commands[name]) for name in order}
        shared = [i for i, c in enumerate(cases) if all(passes(c, r[i]) for r in results.values())]
        for name, lines in results.items():
            over_all[name].append(figures(lines))
            over_shared[name].append(figures([lines[i] for i in shared]))

    print(
        f"{len(cases)} schemas of {arguments.file.name} against llguidance "
        f"{version('llguidance')}, on {processor_name()}. "
        f"The median of {arguments.rounds} rounds, with their range.\n"
    )
    print_verdicts(cases, {name: results[name] for name in commands})
    print_times("All that each compiles", *over_all.values())
    print_times(f"The {len(shared)} that both pass", *over_shared.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a folder with tokenizer.json")
    parser.add_argument("file", type=Path, help="lines as `troupe grammar check` reads them")
    parser.add_argument("--troupe", default=str(ROOT / "build/troupe"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer-pass", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.peer_pass:
        peer = Peer(arguments.model)
        for case in read_cases(arguments.file):
            print(json.dumps(peer.check(case)))
    else:
        compare(arguments)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"masks.py: {error}")
