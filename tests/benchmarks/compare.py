"""Compares Troupe with llama.cpp's server on one model, over HTTP, and prints a Markdown table."""

import argparse
import os
import random
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

from servers import Reply, Server, ServerError, running

ROOT = Path(__file__).resolve().parents[2]
ORDINARY_IDS = range(1000, 30000)  # Past the special tokens, and inside every common vocabulary.
IDLE_S = 3


@dataclass(frozen=True)
class Load:
    """What is sent. Workloads with equal loads are read off the same requests."""

    streams: int
    prompt_tokens: int
    output_tokens: int
    peer_flags: str = "-np 1 -c 8192"


@dataclass(frozen=True)
class Workload:
    title: str
    load: Load
    rate: Callable[[list[Reply]], float]


def prompt_rate(replies: list[Reply]) -> float:
    return mean(r.prompt_tokens / (r.first_token - r.sent) for r in replies)


def decode_rate(replies: list[Reply]) -> float:
    return mean((r.output_tokens - 1) / (r.last_token - r.first_token) for r in replies)


def output_rate(replies: list[Reply]) -> float:
    seconds = max(r.last_token for r in replies) - min(r.sent for r in replies)
    return sum(r.output_tokens for r in replies) / seconds


WORKLOADS = {
    "prompt": Workload("Prompt: 1,024 tokens; tokens/s", Load(1, 1024, 1), prompt_rate),
    "one-stream": Workload("One stream: 32 in, 128 out; 1/TPOT", Load(1, 32, 128), decode_rate),
    "16-streams": Workload(
        "16 streams: each 32 in, 96 out; output tokens/s",
        Load(16, 32, 96, "-np 16 -c 8192"),
        output_rate,
    ),
    "long-prompt": Workload("Long prompt: 4,096 tokens; tokens/s", Load(1, 4096, 64), prompt_rate),
    "deep-decode": Workload("Deep decode: 64 after 4,096; 1/TPOT", Load(1, 4096, 64), decode_rate),
}


def fresh_prompts(length: int) -> Iterator[list[int]]:
    """No two begin alike, so no prefix cache can help."""
    generator = random.Random(length)
    for first in ORDINARY_IDS:
        yield [first, *generator.choices(ORDINARY_IDS, k=length - 1)]


def send(server: Server, prompts: list[list[int]], output_tokens: int) -> list[Reply]:
    with ThreadPoolExecutor(len(prompts)) as pool:
        replies = list(pool.map(lambda prompt: server.complete(prompt, output_tokens), prompts))
    if any(reply.cached_tokens > 1 for reply in replies):  # One may be an added BOS.
        raise ServerError("a prompt was served from a cache")
    return replies


def alternate(servers: list[Server], load: Load, rounds: int) -> list[list[list[Reply]]]:
    """The replies by server and round. Each round reverses the order, to cancel drift."""
    prompts = fresh_prompts(load.prompt_tokens)
    warm_up = [next(prompts)[:32] for _ in range(load.streams)]
    replies: dict[Server, list[list[Reply]]] = {server: [] for server in servers}
    for server in servers:
        send(server, warm_up, 4)
    for number in range(rounds):
        print(f"{load}: round {number + 1} of {rounds}", file=sys.stderr)
        batch = [next(prompts) for _ in range(load.streams)]
        for server in reversed(servers) if number % 2 else servers:
            replies[server].append(send(server, batch, load.output_tokens))
    return list(replies.values())


def describe_start_and_idle(command: list[str], rounds: int) -> str:
    startups_s = []
    for _ in range(rounds):
        with running(command, "/ready") as server:
            startups_s.append(server.startup_s)
    with running(command, "/ready") as server:
        send(server, [next(fresh_prompts(32))], 4)
        time.sleep(0.5)
        before_s = server.cpu_s()
        time.sleep(IDLE_S)
        idle_share = (server.cpu_s() - before_s) / IDLE_S
    return (
        f"Troupe is ready {median(startups_s):.2f} s after it starts, "
        f"and uses {idle_share:.1%} of a core over {IDLE_S} idle seconds."
    )


def processor_name() -> str:
    report = subprocess.check_output(["lscpu"], text=True, env=os.environ | {"LC_ALL": "C"})
    name = re.search(r"Model name:\s*(.+)", report)
    return name[1] if name else os.uname().machine


def table_row(workload: Workload, replies: list[list[list[Reply]]]) -> str:
    ours, theirs = ([workload.rate(batch) for batch in batches] for batches in replies)
    cells = [f"{median(r):.1f} ({min(r):.1f} to {max(r):.1f})" for r in (ours, theirs)]
    return f"| {workload.title} | {' | '.join(cells)} | {median(ours) / median(theirs):.2f} |"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_server", help="llama.cpp's llama-server, built for this processor")
    parser.add_argument("gguf", help="the same model as --model, as a GGUF file")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--quant", default="q8", help="Troupe's counterpart of the GGUF type")
    parser.add_argument("--troupe", default=str(ROOT / "build/troupe"))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--peer-flags", default="", help="more flags, as --peer-flags='-fa on'")
    arguments = parser.parse_args()
    if arguments.rounds < 3:
        parser.error("--rounds must be at least 3: single rounds vary too much")
    return arguments


def compare(arguments: argparse.Namespace) -> None:
    threads = ["--threads", str(arguments.threads)]
    troupe = [arguments.troupe, "serve", arguments.model, "--quant", arguments.quant, *threads]
    peer = [arguments.llama_server, "--model", arguments.gguf, *threads]
    pull = [arguments.troupe, "pull", "--if-missing", arguments.model]
    subprocess.run(pull, check=True, stdout=subprocess.DEVNULL)
    start_and_idle = describe_start_and_idle(troupe, arguments.rounds)

    workloads = [WORKLOADS[name] for name in arguments.workloads]
    replies = {}
    for load in dict.fromkeys(workload.load for workload in workloads):
        flags = shlex.split(f"{load.peer_flags} {arguments.peer_flags}")
        with running(troupe, "/ready") as ours, running([*peer, *flags], "/health") as theirs:
            replies[load] = alternate([ours, theirs], load, arguments.rounds)

    print(
        f"{arguments.model} with `--quant {arguments.quant}` against {Path(arguments.gguf).name}, "
        f"on {arguments.threads} threads of {processor_name()}. "
        f"The median of {arguments.rounds} rounds, with their range.\n"
    )
    print("| Workload | Troupe | llama.cpp | Ratio |\n|---|--:|--:|--:|")
    for workload in workloads:
        print(table_row(workload, replies[workload.load]))
    print(f"\n{start_and_idle}")


if __name__ == "__main__":
    try:
        compare(parse_arguments())
    except (ServerError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare.py: {error}")
