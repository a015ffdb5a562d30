"""Measures one Troupe server with `troupe bench` and with guidellm, in alternating runs.

Prints a Markdown table, and exits with 1 if their TTFT or TPOT differ by more than 5%. guidellm's
own TPOT includes the first token; what equals Troupe's is its inter-token latency.

The clients get a core to themselves, and the server the others: on shared cores a client's own work
slows the server. The server's timings of each tool's requests are printed too, to tell a difference
in measuring from one in speed.
"""

import argparse
import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from servers import HOST, running

TOLERANCE = 0.05


@dataclass(frozen=True)
class Timing:
    ttft_ms: float
    tpot_ms: float
    prompt_tokens: int
    output_tokens: int


def output_of(*command: object) -> str:
    env = os.environ | {"NO_PROXY": HOST, "no_proxy": HOST, "HF_HUB_OFFLINE": "1"}
    env.pop("OPENAI_API_KEY", None)
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=env)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def with_troupe(options: argparse.Namespace, url: str) -> list[Timing]:
    lengths = f"--input-output-len={options.input},{options.output}"
    flags = [f"--url={url}", lengths, f"--requests={options.requests}", "--warmup=0", "--json"]
    report = json.loads(output_of(options.troupe, "bench", *flags))
    return [
        Timing(one["ttft_ms"], one["tpot_ms"], one["prompt_tokens"], one["output_tokens"])
        for one in report["cases"][0]["results"][0]["requests"]
    ]


def with_guidellm(options: argparse.Namespace, url: str) -> list[Timing]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "report.json")
        settings = {
            "backend": f"openai_http,target={url},request_format=/v1/completions",
            "profile": "synchronous",
            "constraint": f"max_requests,count={options.requests}",
            "tokenizer": f"huggingface_auto,model={options.model}",
            "data": f"synthetic_text,prompt_tokens={options.input},output_tokens={options.output}",
            "seed": f"static,value={secrets.randbelow(2**31)}",  # Or the server would cache them.
            "output": f"json,path={file}",
        }
        flags = [f"--{name}=kind={value}" for name, value in settings.items()]
        output_of(options.guidellm, "run", "--disable-console", *flags)
        report = json.loads(file.read_text())
    keys = ("time_to_first_token_ms", "inter_token_latency_ms", "prompt_tokens", "output_tokens")
    requests = report["benchmarks"][0]["requests"]["successful"]
    return [Timing(*(one[key] for key in keys)) for one in requests]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("guidellm", help="the guidellm program")
    parser.add_argument("model", help="a model's folder")
    parser.add_argument("--troupe", default=Path(__file__).parents[2] / "build" / "troupe")
    parser.add_argument("--input", type=int, default=128, help="prompt tokens")
    parser.add_argument("--output", type=int, default=32, help="output tokens")
    parser.add_argument("--requests", type=int, default=10, help="for each tool in each round")
    parser.add_argument("--rounds", type=int, default=4)
    return parser.parse_args()


def logged_timings(log: Path, output_tokens: int) -> Iterator[Timing]:
    for line in log.read_text().splitlines():
        record = json.loads(line) if line.startswith("{") else None
        if record and record["usage"]["completion_tokens"] == output_tokens:
            timings, prompt_tokens = record["timings"], record["usage"]["prompt_tokens"]
            yield Timing(timings["ttft_ms"], timings["tpot_ms"], prompt_tokens, output_tokens)


def measure(options: argparse.Namespace, log: Path) -> list[tuple[int, Timing]]:
    """Each request in order, with 0 for `troupe bench` and 1 for guidellm."""
    *server_cores, client_core = sorted(os.sched_getaffinity(0))
    if not server_cores:
        sys.exit("this needs two cores")
    with_log = ["sh", "-c", 'exec "$@" 2>"$0"', str(log)]
    serve = [str(options.troupe), "serve", options.model, "--quant=q8", "--log-format=json"]
    requests = []
    os.sched_setaffinity(0, server_cores)
    with running([*with_log, *serve, f"--threads={len(server_cores)}"], "/ready") as server:
        os.sched_setaffinity(0, [client_core])
        server.generate(list(range(100, 100 + options.input)), options.output + 1)
        turns = list(enumerate([with_troupe, with_guidellm]))
        for _ in range(options.rounds):
            for side, tool in turns:
                requests += [(side, one) for one in tool(options, f"http://{HOST}:{server.port}")]
            turns.reverse()
    return requests


def print_row(label: str, name: str, requests: list[tuple[int, Timing]]) -> float:
    """Returns the relative difference."""
    ours, theirs = (
        statistics.median(float(getattr(one, name)) for side, one in requests if side == wanted)
        for wanted in (0, 1)
    )
    print(f"| {label} | {ours:.2f} | {theirs:.2f} | {ours / theirs - 1:+.1%} |")
    return ours / theirs - 1


def main() -> int:
    options = parse_options()
    with tempfile.NamedTemporaryFile() as log:
        requests = measure(options, Path(log.name))
        logged = list(logged_timings(Path(log.name), options.output))
    if not len(requests) == len(logged) == 2 * options.rounds * options.requests:
        sys.exit(f"the tools measured {len(requests)} requests, the server {len(logged)}")
    by_server = [(side, own) for (side, _), own in zip(requests, logged, strict=True)]
    print("| Median | troupe bench | guidellm | Difference |\n|---|--:|--:|--:|")
    differences = [print_row(name, name, requests) for name in Timing.__annotations__]
    for name in ("ttft_ms", "tpot_ms"):
        print_row(f"{name}, by the server", name, by_server)
    return 0 if max(map(abs, differences)) <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
