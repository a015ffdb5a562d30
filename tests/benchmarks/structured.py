"""Compares Troupe's output under a JSON Schema with its free text, and prints Markdown tables."""

import argparse
import asyncio
import json
import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import Any

from compare import ROOT, processor_name
from servers import HOST, TIMEOUT_S, Server, ServerError, running

Json = dict[str, Any]
Figures = dict[str, float]

CHAT = "/v1/chat/completions"
RATE = "Output tokens/s"
FIFTY_FIELDS = json.loads(Path(__file__).with_name("fifty-fields.json").read_text())
TWO_STRINGS = {
    "type": "object",
    "properties": {"story": {"type": "string"}, "moral": {"type": "string"}},
    "required": ["story", "moral"],
    "additionalProperties": False,
}


def chat(prompt: str, schema: Json | None, **fields: Any) -> Json:
    body = {"messages": [{"role": "user", "content": prompt}], "temperature": 0, **fields}
    if schema is None:
        return body | {"ignore_eos": True}
    named = {"name": "reply", "schema": schema}
    return body | {"response_format": {"type": "json_schema", "json_schema": named}}


def fetch(server: Server, path: str, body: Json | None = None) -> str:
    with closing(HTTPConnection(HOST, server.port, timeout=TIMEOUT_S)) as connection:
        connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
        response = connection.getresponse()
        text = response.read().decode()
    if response.status != 200:
        raise ServerError(f"HTTP {response.status}: {text}")
    return text


def long_prompt(server: Server, tokens: int) -> str:
    """A player's seasons, in about this many tokens."""

    def with_seasons(count: int) -> str:
        seasons = (
            f"In season {n + 1} he played {60 + n * 7 % 23} games, scored {900 + n * 131 % 1100} "
            f"points and took {300 + n * 53 % 400} rebounds."
            for n in range(count)
        )
        return (
            "Marcus Hale, born in 1963 in Ohio, played basketball for the Chicago Bulls. "
            f"{' '.join(seasons)} Describe this player in detail."
        )

    count = 1
    while True:
        reply = json.loads(fetch(server, "/tokenize", chat(with_seasons(count), None)))
        if len(reply["tokens"]) >= tokens:
            return with_seasons(count)
        count += 1


def stream_one(server: Server, body: Json) -> Figures:
    """The rate leaves out the first delivery, so that its forced tokens are not a head start."""
    body = body | {"stream": True, "return_token_ids": True}
    deliveries: list[tuple[float, int]] = []
    timings: Json = {}
    with closing(HTTPConnection(HOST, server.port, timeout=TIMEOUT_S)) as connection:
        connection.request("POST", CHAT, json.dumps(body))
        response = connection.getresponse()
        if response.status != 200:
            raise ServerError(f"HTTP {response.status}: {response.read().decode()}")
        for line in response:
            if not line.startswith(b"data: {"):
                continue
            arrived, chunk = time.perf_counter(), json.loads(line.removeprefix(b"data: "))
            if "error" in chunk:
                raise ServerError(f"error in a stream: {chunk['error']}")
            if ids := chunk["choices"][0].get("token_ids"):
                deliveries.append((arrived, len(ids)))
            timings = chunk.get("timings") or timings
    tokens = sum(count for _, count in deliveries)
    return {
        RATE: (tokens - deliveries[0][1]) / (deliveries[-1][0] - deliveries[0][0]),
        "Output tokens": tokens,
        "Forced tokens": timings["forced_tokens"],
        "Grammar phase, ms": timings["phases_ms"]["grammar"],
    }


def fifty_fields(command: list[str], arguments: argparse.Namespace) -> list[list[Figures]]:
    """One server reads the prompt once. Free text is as long as the schema's reply."""
    free: list[Figures] = []
    bound: list[Figures] = []
    with running(command, "/ready") as server:
        prompt = long_prompt(server, arguments.prompt_tokens)
        fetch(server, CHAT, chat(prompt, None, max_tokens=1))
        for number in range(arguments.rounds):
            print(f"fifty-fields: round {number + 1} of {arguments.rounds}", file=sys.stderr)
            for results in (free, bound) if number % 2 else (bound, free):
                if results is bound:
                    body = chat(prompt, FIFTY_FIELDS)
                else:
                    body = chat(prompt, None, max_tokens=bound[0]["Output tokens"])
                results.append(stream_one(server, body))
    return [free, bound]


async def send_at_once(port: int, bodies: Sequence[Json]) -> tuple[float, list[Json]]:
    """Connects first, so that the requests arrive together. Returns the seconds, and replies."""
    connections = [await asyncio.open_connection(HOST, port) for _ in bodies]
    head = f"POST {CHAT} HTTP/1.0\r\nHost: {HOST}\r\nContent-Length: %d\r\n\r\n".encode()
    contents = [json.dumps(body).encode() for body in bodies]
    started = time.perf_counter()
    for (_, writer), content in zip(connections, contents, strict=True):
        writer.write(head % len(content) + content)
    answers = await asyncio.gather(*(reader.read() for reader, _ in connections))
    seconds = time.perf_counter() - started
    for _, writer in connections:
        writer.close()
    replies = [json.loads(answer.partition(b"\r\n\r\n")[2]) for answer in answers]
    if failed := [reply for reply in replies if "error" in reply]:
        raise ServerError(f"{len(failed)} requests failed, the first with {failed[0]}")
    return seconds, replies


def number_after(pattern: str, text: str) -> float:
    found = re.search(rf"{pattern}\s+([\d.e+]+)", text)
    if not found:
        raise ServerError(f"nothing matches {pattern}")
    return float(found[1])


def run_queue(command: list[str], bodies: Sequence[Json]) -> Figures:
    with running(command, "/ready") as server:
        fetch(server, CHAT, chat("Hello.", None, max_tokens=16))
        seconds, replies = asyncio.run(send_at_once(server.port, bodies))
        status = Path(f"/proc/{server.pid}/status").read_text()
        metrics = fetch(server, "/metrics")
    tokens = sum(reply["usage"]["completion_tokens"] for reply in replies)
    return {
        RATE: tokens / seconds,
        "Output tokens of a request": tokens / len(replies),
        "Peak resident memory, MB": number_after("VmHWM:", status) * 1024 / 1e6,
        "Earliest first token, ms": min(reply["timings"]["ttft_ms"] for reply in replies),
        "Compilations": number_after(r'compilations_total{.*"compiled".*}', metrics),
        "Time on masks, ms": 1000 * number_after(r"mask_seconds_total{.*}", metrics),
    }


def queue(command: list[str], arguments: argparse.Namespace) -> list[list[Figures]]:
    """A new server for each run. Both sides ban quotes, so that all replies are equally long."""
    vocabulary = json.loads((arguments.folder / "tokenizer.json").read_text())["model"]["vocab"]
    fields = {
        "max_tokens": arguments.output_tokens,
        "logit_bias": {token: -100 for text, token in vocabulary.items() if '"' in text},
    }
    prompts = [f"Tell story {number}." for number in range(arguments.requests)]
    command = [*command, "--max-queued", str(arguments.requests)]
    free: list[Figures] = []
    bound: list[Figures] = []
    for number in range(arguments.rounds):
        print(f"queue: round {number + 1} of {arguments.rounds}", file=sys.stderr)
        for results in (free, bound) if number % 2 else (bound, free):
            schema = TWO_STRINGS if results is bound else None
            results.append(run_queue(command, [chat(p, schema, **fields) for p in prompts]))
    return [free, bound]


WORKLOADS = {
    "fifty-fields": (fifty_fields, "Fifty fields after a prompt of {prompt_tokens:,} tokens"),
    "queue": (queue, "{requests:,} requests at once, with two free strings"),
}


def print_table(title: str, sides: list[list[Figures]]) -> None:
    print(f"\n| {title} | Free text | Schema | Change |\n|---|--:|--:|--:|")
    for name in sides[0][0]:
        free, bound = ([figures[name] for figures in side] for side in sides)
        cells = [
            f"{median(v):,.1f} ({min(v):,.1f} to {max(v):,.1f})" if len(set(v)) > 1 else f"{v[0]:g}"
            for v in (free, bound)
        ]
        before, after = median(free), median(bound)
        change = f"{after / before:.3f}x" if name == RATE else f"{after - before:+,.1f}"
        print(f"| {name} | {' | '.join(cells)} | {change} |", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--speculate", choices=["auto", "off"], default="auto")
    parser.add_argument("--quant", default="none")
    parser.add_argument("--troupe", default=str(ROOT / "build/troupe"))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--prompt-tokens", type=int, default=4000, help="for fifty-fields")
    parser.add_argument("--requests", type=int, default=2000, help="for queue")
    parser.add_argument("--output-tokens", type=int, default=64, help="for queue")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.requests, arguments.output_tokens) < 1:
        parser.error("--rounds, --requests and --output-tokens must be at least 1")
    return arguments


def measure(arguments: argparse.Namespace) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    pull = [arguments.troupe, "pull", "--if-missing", arguments.model]
    arguments.folder = Path(subprocess.check_output(pull, text=True).strip())
    command = [
        arguments.troupe,
        "serve",
        arguments.model,
        "--device",
        "cpu",
        "--quant",
        arguments.quant,
        "--speculate",
        arguments.speculate,
    ]
    command += ["--threads", str(arguments.threads), "--log-format", "off"]
    print(
        f"{arguments.model} with `--quant {arguments.quant}`, on {arguments.threads} threads of "
        f"{processor_name()}. The median of {arguments.rounds} rounds, with their range."
    )
    for name in arguments.workloads:
        workload, title = WORKLOADS[name]
        print_table(title.format(**vars(arguments)), workload(command, arguments))


if __name__ == "__main__":
    try:
        measure(parse_arguments())
    except (ServerError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"structured.py: {error}")
