"""A reply's `timings` add up, and agree with the record, the log and a client's stopwatch.

Bounds that follow from causality must hold every time. Agreement within a few percent is tried
until it holds: a busy machine can spoil a try, but a wrong definition spoils them all.
"""

import json
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import BUILD, Server, begin_reply, model_folder, request_bytes, wait_until
from routes import (
    HTTP_ROUTES,
    LAST_EVENTS,
    PATHS,
    ROUTES,
    body_for,
    receive,
    receive_until,
    send,
    stream_payloads,
)
from traffic import crowded_server, send_crowd

WAYS = [(route, stream) for route in HTTP_ROUTES for stream in (False, True)]
WAYS.append(("websocket", True))
PHASES = ["prepare", "grammar", "queue", "prefill", "decode"]
PHASES += ["interference", "preempted", "client", "overhead"]
SECRET = "xylophone"
STEP_MS = 50
HOUR_S = 3600


@pytest.fixture(scope="module")
def json_logger():
    with Server.real("--threads", 1, "--log-format", "json") as server:
        yield server


@pytest.fixture(scope="module")
def slow():
    with Server.scripted() as server:
        yield server


def ask(server, route, stream, prompt, **fields):
    """The object that carries the request's id and timings."""
    if not stream:
        return server.post(PATHS[route], **body_for(route, prompt, **fields)).ok()
    last = stream_payloads(server, route, prompt, **fields)[-1]
    return last.get("response", last)


def log_line(server, reply):
    def lines():
        return re.findall(rf'^.*"{reply["id"]}".*\n', server.log(), re.M)

    (line,) = wait_until(lines, "the request is logged")
    return line


def assert_adds_up(timings, tokens):
    assert list(timings["phases_ms"]) == PHASES
    assert min(timings["phases_ms"].values()) >= 0
    assert sum(timings["phases_ms"].values()) == pytest.approx(timings["total_ms"], rel=0.01)
    assert min(timings["ttft_ms"], timings["tpot_ms"]) > 0
    rounding_ms = 0.001 * tokens
    last_token_ms = timings["ttft_ms"] + (tokens - 1) * timings["tpot_ms"]
    assert last_token_ms <= timings["total_ms"] + rounding_ms


@pytest.mark.parametrize(("route", "stream"), WAYS)
def test_the_reply_the_record_and_the_log_give_one_account(json_logger, route, stream):
    reply = ask(json_logger, route, stream, f"Spell {SECRET}.", max_tokens=3, ignore_eos=True)
    assert_adds_up(reply["timings"], tokens=3)
    assert min(reply["timings"]["phases_ms"][phase] for phase in ("prefill", "decode")) > 0
    record = json_logger.get(f"/v1/requests/{reply['id']}").ok()
    assert (record["id"], record["outcome"]) == (reply["id"], "finished")
    assert record["timings"] == reply["timings"]
    assert record["usage"]["completion_tokens"] == 3
    logged = json.loads(log_line(json_logger, reply))
    assert logged == record | {"time": logged["time"]}
    assert SECRET not in json.dumps(record) + json_logger.log()


@pytest.mark.parametrize("route", ["chat", "completions"])
def test_the_timings_stay_last_when_a_usage_chunk_follows(slow, route):
    reply = ask(slow, route, True, "slow[5]", max_tokens=3, stream_options={"include_usage": True})
    assert reply["choices"] == []
    assert_adds_up(reply["timings"], reply["usage"]["completion_tokens"])


def test_the_text_log_gives_the_same_account():
    with Server.real("--threads", 1) as server:
        for route, stream in WAYS:
            reply = ask(server, route, stream, f"Spell {SECRET}.", max_tokens=2, min_tokens=2)
            logged = dict(pair.split("=") for pair in log_line(server, reply).split()[1:])
            timings = reply["timings"]
            expected = {name: timings[name] for name in ("total_ms", "ttft_ms", "tpot_ms")}
            expected |= {f"{phase}_ms": ms for phase, ms in timings["phases_ms"].items()}
            shown = {name: float(logged.get(name, 0)) for name in expected}
            assert shown == pytest.approx(expected, abs=0.051)
            assert (logged["outcome"], logged["output"]) == ("finished", "2")
            assert int(logged["cached"]) == timings["cached_tokens"]
            assert logged["notes"].split(",") == [note["code"] for note in timings["notes"]]
        assert SECRET not in server.log()


def test_the_phases_add_up_under_load_and_preemption_with_little_overhead(record_property):
    def overhead_is_small():
        replies = send_crowd(server)
        for reply in replies:
            assert_adds_up(reply["timings"], reply["usage"]["completion_tokens"])
            assert server.get(f"/v1/requests/{reply['id']}").ok()["timings"] == reply["timings"]
        spent = {
            phase: sum(reply["timings"]["phases_ms"][phase] for reply in replies)
            for phase in PHASES
        }
        share = spent["overhead"] / sum(spent.values())
        record_property("overhead_share", share)
        return spent["queue"] > 0 and spent["preempted"] > 0 and share < 0.03

    with crowded_server() as server:
        wait_until(overhead_is_small, "a load queues and preempts with under 3% of overhead")
        assert server.metric("vllm:num_preemptions_total") > 0


@dataclass
class Stopwatch:
    """A client's own view of a stream, beside the server's."""

    ttft_ms: float
    tpot_ms: float
    total_ms: float
    timings: dict


def sse_payloads(sock):
    with begin_reply(sock) as reply:
        for line in reply:
            if line.startswith(b"data: {"):
                yield json.loads(line.removeprefix(b"data: "))


def websocket_payloads(websocket):
    while (event := receive(websocket))["type"] not in LAST_EVENTS:
        yield event
    yield event


def has_token(payload):
    return any(part.get("token_ids") for part in payload.get("choices", [payload]))


def time_stream(server, route, prompt, tokens):
    body = body_for(route, prompt, max_tokens=tokens, stream=True, return_token_ids=True)
    body |= {"ignore_eos": True, "temperature": 0, "cache_salt": str(time.monotonic_ns())}
    with server.websocket() if route == "websocket" else server.socket() as connection:
        start = time.monotonic()
        if route == "websocket":
            send(connection, **body)
            payloads = websocket_payloads(connection)
        else:
            connection.sendall(request_bytes(PATHS[route], body))
            payloads = sse_payloads(connection)
        arrivals = [(1000 * (time.monotonic() - start), payload) for payload in payloads]
    token_ms = [ms for ms, payload in arrivals if has_token(payload)]
    total_ms, last = arrivals[-1]
    tpot_ms = (token_ms[-1] - token_ms[0]) / (tokens - 1)
    return Stopwatch(token_ms[0], tpot_ms, total_ms, last.get("response", last)["timings"])


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("server_name", ["json_logger", "slow"])
def test_ttft_and_tpot_agree_with_a_stopwatch(request, record_property, server_name, route):
    server = request.getfixturevalue(server_name)

    def agrees():
        watch = time_stream(server, route, f"slow[{STEP_MS}] Count to ten.", tokens=5)
        timings = watch.timings
        assert timings["ttft_ms"] <= watch.ttft_ms
        assert timings["total_ms"] <= watch.total_ms
        seen = {"ttft_ms": watch.ttft_ms, "tpot_ms": watch.tpot_ms}
        told = {name: timings[name] for name in seen}
        record_property("client and server", (seen, told))
        return told == pytest.approx(seen, rel=0.05)

    wait_until(agrees, "the server's TTFT and TPOT are within 5% of the client's")


@pytest.mark.parametrize(("route", "stream"), WAYS)
def test_streamed_or_not_the_ttft_is_one_step_and_the_tpot_another(slow, route, stream):
    def histogram():
        return [slow.metric(f"vllm:time_to_first_token_seconds_{of}") for of in ("count", "sum")]

    def is_one_step():
        count, seconds = histogram()
        timings = ask(slow, route, stream, f"slow[{STEP_MS}]", max_tokens=3)["timings"]
        assert timings["ttft_ms"] >= STEP_MS
        assert timings["total_ms"] >= 3 * STEP_MS
        assert histogram() == pytest.approx([count + 1, seconds + timings["ttft_ms"] / 1000], 1e-4)
        return [timings["ttft_ms"], timings["tpot_ms"]] == pytest.approx([STEP_MS] * 2, rel=0.2)

    wait_until(is_one_step, "TTFT and TPOT are within a fifth of a step")


def test_one_token_gives_no_tpot(slow):
    histograms = ["request_time_per_output_token_seconds", "inter_token_latency_seconds"]
    before = [slow.metric(f"vllm:{name}_count") for name in histograms]
    assert ask(slow, "chat", False, "Go", max_tokens=1)["timings"]["tpot_ms"] is None
    assert [slow.metric(f"vllm:{name}_count") for name in histograms] == before


def server_with_wall_clock(offset_file):
    """The file holds the wall clock's offset. The monotonic clock stays real."""
    if os.environ.get("TROUPE_SANITIZED") == "1":
        pytest.skip("AddressSanitizer must load first, so libfaketime cannot be preloaded")
    libraries = list(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    assert libraries, "install libfaketime, or use ./run test"
    settings = [f"LD_PRELOAD={libraries[0]}", f"FAKETIME_TIMESTAMP_FILE={offset_file}"]
    settings += ["FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1"]
    settings += ["FAKETIME_FORCE_MONOTONIC_FIX=0"]
    flags = ["--port", "0", "--threads", "1"]
    return Server(["env", *settings, BUILD / "troupe", "serve", model_folder(), *flags])


@pytest.mark.parametrize("jump_s", [HOUR_S, -HOUR_S])
def test_a_jump_of_the_wall_clock_changes_created_and_no_duration(tmp_path, jump_s):
    def set_offset(seconds):
        (tmp_path / "next").write_text(f"{seconds:+}\n")
        (tmp_path / "next").replace(tmp_path / "offset")

    def generated():
        return server.metric("vllm:generation_tokens_total")

    set_offset(0)
    with server_with_wall_clock(tmp_path / "offset") as server, server.websocket() as websocket:
        began_unix, began = int(time.time()), time.monotonic()
        send(websocket, input="Count.", ignore_eos=True, stream_id="a")
        receive_until(websocket, {"response.output_text.delta"})
        first_token = time.monotonic()
        set_offset(jump_s)
        at_jump = generated()
        wait_until(lambda: generated() >= at_jump + 3, "it goes on after the jump")
        cancelled = time.monotonic()
        send(websocket, "response.cancel", stream_id="a")
        response = receive_until(websocket)[-1]["response"]
        later = ask(server, "completions", False, "Hi", max_tokens=2, ignore_eos=True)
        elapsed_s = time.monotonic() - began

        assert began_unix <= response["created_at"] <= time.time()
        assert began_unix <= later["created"] - jump_s <= time.time()
        assert cancelled - first_token <= response["timings"]["total_ms"] / 1000 <= elapsed_s
        assert_adds_up(response["timings"], response["usage"]["output_tokens"])
        for name in ["vllm:inter_token_latency_seconds_sum", "troupe:phase_seconds_total"]:
            assert 0 < server.metric(name) <= elapsed_s
