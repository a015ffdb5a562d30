"""Starts an OpenAI-compatible server on loopback, and times completions from outside."""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

HOST = "127.0.0.1"
TIMEOUT_S = 900


class ServerError(Exception):
    pass


@dataclass(frozen=True)
class Reply:
    """Instants are the client's, in seconds. Counts are the server's, from `usage`."""

    sent: float
    first_token: float
    last_token: float
    prompt_tokens: int
    cached_tokens: int
    output_tokens: int


@dataclass(frozen=True)
class Server:
    pid: int
    port: int
    startup_s: float

    def cpu_s(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        user_ticks, system_ticks = int(fields[11]), int(fields[12])
        return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")

    def complete(self, prompt: Sequence[int], output_tokens: int) -> Reply:
        body = {
            "prompt": prompt,
            "max_tokens": output_tokens,
            "temperature": 0,
            "ignore_eos": True,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        arrivals, usage = [], None
        with closing(HTTPConnection(HOST, self.port, timeout=TIMEOUT_S)) as connection:
            sent = time.perf_counter()
            headers = {"Content-Type": "application/json"}
            connection.request("POST", "/v1/completions", json.dumps(body), headers)
            response = connection.getresponse()
            if response.status != 200:
                raise ServerError(f"HTTP {response.status}: {response.read().decode()}")
            for line in response:
                arrived = time.perf_counter()
                if not line.startswith(b"data: {"):
                    continue
                chunk = json.loads(line.removeprefix(b"data: "))
                if "error" in chunk:
                    raise ServerError(f"error in a stream: {chunk['error']}")
                if chunk["choices"]:
                    arrivals.append(arrived)
                usage = chunk.get("usage") or usage
        if not usage or usage["completion_tokens"] != output_tokens:
            raise ServerError(f"asked for {output_tokens} tokens, but usage is {usage}")
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens", 0)
        return Reply(sent, arrivals[0], arrivals[-1], usage["prompt_tokens"], cached, output_tokens)


def is_ready(port: int, path: str) -> bool:
    with closing(HTTPConnection(HOST, port, timeout=TIMEOUT_S)) as connection:
        try:
            connection.request("GET", path)
            return connection.getresponse().status == 200
        except OSError:
            return False


@contextmanager
def running(command: Sequence[str], ready_path: str) -> Iterator[Server]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        started = time.perf_counter()
        arguments = [*command, "--host", HOST, "--port", str(port)]
        process = subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            while not is_ready(port, ready_path):
                if process.poll() is not None or time.perf_counter() - started > TIMEOUT_S:
                    log.seek(0)
                    raise ServerError(f"{command[0]} did not start:\n{log.read()[-2000:]}")
                time.sleep(0.01)
            yield Server(process.pid, port, time.perf_counter() - started)
        finally:
            process.kill()
            process.wait()
