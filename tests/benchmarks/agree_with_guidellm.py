"""Measures one Troupe server with `troupe bench` and with guidellm, in alternating runs.

Prints a Markdown table, and exits with 1 if their TTFT or TPOT differ by more than 5%. guidellm's
own TPOT includes the first token; what equals Troupe's is its inter-token latency.
"""

import argparse
import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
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
    parser.add_argument("--input", type=int, default=256, help="prompt tokens")
    parser.add_argument("--output", type=int, default=64, help="output tokens")
    parser.add_argument("--requests", type=int, default=8, help="for each tool in each round")
    parser.add_argument("--rounds", type=int, default=4)
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    ours: list[Timing] = []
    theirs: list[Timing] = []
    with running([str(options.troupe), "serve", options.model, "--quant=q8"], "/ready") as server:
        url = f"http://{HOST}:{server.port}"
        server.complete(list(range(100, 100 + options.input)), options.output)
        turns = [(with_troupe, ours), (with_guidellm, theirs)]
        for _ in range(options.rounds):
            for tool, timings in turns:
                timings += tool(options, url)
            turns.reverse()

    print("| Median | troupe bench | guidellm | Difference |\n|---|--:|--:|--:|")
    agree = len(ours) == len(theirs)
    for name in Timing.__annotations__:
        a, b = (statistics.median(getattr(one, name) for one in runs) for runs in (ours, theirs))
        print(f"| {name} | {a:.2f} | {b:.2f} | {a / b - 1:+.1%} |")
        agree = agree and abs(a / b - 1) <= TOLERANCE
    print(f"| requests | {len(ours)} | {len(theirs)} | |")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
