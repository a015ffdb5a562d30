"""The clients under examples/ work as written."""

import json
import re
import subprocess
import sys

from harness import PATIENCE_S, ROOT

TIMINGS = r"\ntimings: (\{\n.*?\n\})\n"


def run_example(name, server):
    command = [sys.executable, ROOT / "examples" / name, f"{server.url}/v1"]
    return subprocess.check_output(command, encoding="utf-8", timeout=PATIENCE_S)


def assert_reply(text, timings_text):
    timings = json.loads(timings_text)
    assert text.strip()
    assert 0 < timings["ttft_ms"] <= timings["total_ms"]


def test_sse_client(server):
    output = run_example("sse_client.py", server)
    assert_reply(*re.fullmatch(f"(.*){TIMINGS}", output, re.DOTALL).groups())


def test_websocket_client(server):
    output = run_example("websocket_client.py", server)
    lanes = re.findall(rf"^\[(\w+: \w+)\] (.*?){TIMINGS}", output, re.DOTALL | re.MULTILINE)
    assert sorted(lane for lane, _, _ in lanes) == ["answer: finished", "story: cancelled"]
    for _, text, timings in lanes:
        assert_reply(text, timings)
