"""Measures what a decoding step costs beside the model: actors, detokenizing and sockets.

Sampling runs on the compute threads, and is not counted here.
The streams are read only at their end, so that this client takes no time from the server.
"""

import argparse
import json
import os
import random
import socket
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from prompts import ORDINARY_IDS
from servers import HOST, Server, running

ROOT = Path(__file__).resolve().parents[2]
PROMPT_TOKENS = 32
OUTPUT_TOKENS = 200  # Within a stream's credit, and a socket's buffer.


def thread_cpu_s(server: Server) -> dict[str, float]:
    tasks = Path(f"/proc/{server.pid}/task").iterdir()
    return {task.name: int((task / "schedstat").read_text().split()[0]) / 1e9 for task in tasks}


def ask(sock: socket.socket) -> None:
    prompt = random.choices(ORDINARY_IDS, k=PROMPT_TOKENS)
    fields = {"temperature": 0, "ignore_eos": True, "stream": True, "max_tokens": OUTPUT_TOKENS}
    body = json.dumps({"prompt": prompt, **fields})
    head = f"POST /v1/completions HTTP/1.0\r\nHost: {HOST}\r\nContent-Length: {len(body)}\r\n\r\n"
    sock.sendall((head + body).encode())


def measure(server: Server, streams: int, threads: int) -> tuple[float, float, float]:
    """For each step, in seconds: its period, the gap in it, and the other threads' CPU time."""
    before = thread_cpu_s(server)
    with ExitStack() as stack:
        address = (HOST, server.port)
        sockets = [stack.enter_context(socket.create_connection(address)) for _ in range(streams)]
        for sock in sockets:
            ask(sock)
        time.sleep(0.2)
        server.wait_until_idle()
        lines = [sock.makefile().read().splitlines() for sock in sockets][-1]
    timings = json.loads(next(line for line in lines if '"timings"' in line)[6:])["timings"]
    spent = sorted(cpu_s - before.get(task, 0) for task, cpu_s in thread_cpu_s(server).items())
    gap_s = timings["phases_ms"]["overhead"] / 1000 / OUTPUT_TOKENS
    return timings["tpot_ms"] / 1000, gap_s, sum(spent[:-threads]) / OUTPUT_TOKENS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--troupe", default=str(ROOT / "build/troupe"))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    threads = arguments.threads
    command = [arguments.troupe, "serve", arguments.model, "--threads", str(threads)]
    print("| Streams | Step | Gap between steps | Other threads' CPU time | Share |")
    print("|--:|--:|--:|--:|--:|")
    with running([*command, "--device", "cpu", "--speculate", "off"], "/ready") as server:
        for streams in (1, 16):
            rounds = [measure(server, streams, threads) for _ in range(arguments.rounds)]
            step_s, gap_s, others_s = map(median, zip(*rounds, strict=True))
            # The gap stops every compute thread, and other work stops one.
            share = (gap_s + others_s / threads) / step_s
            print(
                f"| {streams} | {step_s * 1e3:.2f} ms | {gap_s * 1e6:.0f} µs "
                f"| {others_s * 1e6:.0f} µs | {share:.1%} |"
            )


if __name__ == "__main__":
    main()
