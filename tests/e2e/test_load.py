"""Clients that leave, stall or come in numbers, and a server that is told to stop."""

import contextlib
import json
import os
import resource
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from harness import (
    BUILD,
    PATIENCE_S,
    Server,
    begin_reply,
    model_folder,
    read_reply,
    read_to_end,
    request_bytes,
    wait_until,
)
from routes import (
    HTTP_ROUTES,
    PATHS,
    ROUTES,
    body_for,
    join_stream,
    parse_sse,
    plain,
    receive,
    receive_until,
    send,
)
from websockets.exceptions import ConnectionClosedOK

ENDLESS = "slow[20]"
# Over a hundred steps of prefill, in which nothing is written that could fail.
LONG_PROMPT = "slow[50]" + " word" * 30000
WAYS = [(route, stream) for route in HTTP_ROUTES for stream in (False, True)]
WAYS.append(("websocket", True))


@contextlib.contextmanager
def asking(server, route, prompt, stream=True, **fields):
    """A request that is sent and not read; at the end its connection just drops."""
    body = body_for(route, prompt, stream=stream, **fields)
    with server.socket(receive_bytes=4096) as sock:
        if route == "websocket":
            with server.websocket(sock=sock, max_queue=4) as websocket:
                send(websocket, **body)
                yield websocket
                with contextlib.suppress(OSError):
                    sock.shutdown(socket.SHUT_RDWR)
        else:
            sock.sendall(request_bytes(PATHS[route], body))
            yield sock


@pytest.fixture(scope="module")
def narrow():
    """One sequence runs, and one more may wait."""
    with Server.scripted(max_num_seqs=1, max_queued=1) as server:
        yield server


@pytest.mark.parametrize(("route", "stream"), WAYS)
def test_disconnect_while_queued(narrow, route, stream):
    aborted = narrow.outcomes("aborted")
    with asking(narrow, "chat", ENDLESS):
        narrow.wait_for_load(running=1)
        with asking(narrow, route, "Go", stream):
            narrow.wait_for_load(running=1, waiting=1)
        narrow.wait_for_load(running=1)
    narrow.wait_for_idle()
    wait_until(lambda: narrow.outcomes("aborted") == aborted + 2, "both count as aborted")


@pytest.mark.parametrize(("route", "stream"), WAYS)
def test_disconnect_in_prefill(narrow, route, stream):
    generated = narrow.metric("vllm:generation_tokens_total")
    with asking(narrow, route, LONG_PROMPT, stream, max_tokens=100, cache_salt=f"{route}{stream}"):
        narrow.wait_for_load(running=1)
    narrow.wait_for_idle()
    assert narrow.metric("vllm:generation_tokens_total") == generated


@pytest.mark.parametrize(("route", "stream"), WAYS)
def test_disconnect_in_decode(narrow, route, stream):
    def generated():
        return narrow.metric("vllm:generation_tokens_total")

    before = generated()
    with asking(narrow, route, "slow[100]", stream):
        wait_until(lambda: generated() > before, "it decodes")
    at_disconnect = generated()
    narrow.wait_for_idle()
    assert generated() - at_disconnect < 10


@pytest.mark.parametrize("route", ROUTES)
def test_a_full_queue_refuses_before_any_stream(narrow, route):
    with asking(narrow, "chat", ENDLESS), asking(narrow, "chat", ENDLESS):
        narrow.wait_for_load(running=1, waiting=1)
        if route == "websocket":
            with asking(narrow, route, "Go") as websocket:
                event = receive(websocket)
            assert (event["type"], event["status"]) == ("error", 429)
        else:
            reply = narrow.post(PATHS[route], stream=True, **body_for(route, "Go"))
            assert reply.error(429)["type"] == "rate_limit_error"
            assert int(reply.headers["Retry-After"]) > 0
    narrow.wait_for_idle()


@pytest.mark.parametrize("route", ["chat", "websocket"])
def test_a_reader_that_never_reads_is_held_back_and_dropped(route):
    with Server.scripted(stalled_reader_timeout_ms=500) as server:
        with asking(server, route, "Go", top_logprobs=20, max_tokens=30000):
            assert len(plain(server, "chat", "Go", max_tokens=1000).token_ids) == 1000
            wait_until(lambda: server.outcomes("aborted") == 1, "the server gives up on it")
        server.wait_for_idle()
        assert server.metric("vllm:generation_tokens_total") < 1000 + 1000


def test_probes_and_pings_answer_among_hundreds_of_streams(scripted):
    def connections(transport):
        return scripted.metric("troupe:open_connections", transport=transport)

    with contextlib.ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(asking(scripted, "completions", ENDLESS))
        websocket = stack.enter_context(scripted.websocket())
        wait_until(lambda: connections("sse") == 300, "all stream")
        assert connections("websocket") == 1
        assert scripted.get("/health").status == 200
        assert websocket.ping().wait(PATIENCE_S)
    scripted.wait_for_idle()
    wait_until(lambda: connections("sse") == connections("websocket") == 0, "all have closed")


def test_connections_past_the_limit_are_told_so():
    with Server.scripted(max_connections=3) as server:
        with server.socket(), server.socket(), server.socket(), server.socket():
            reply = server.get("/health")
            assert reply.error(503)["code"] == "too_many_connections"
            assert "Retry-After" in reply.headers
        wait_until(lambda: server.get("/health").status == 200, "there is room again")


@pytest.mark.skipif(
    os.environ.get("TROUPE_SANITIZED") == "1", reason="the sanitizer's own checks open descriptors"
)
def test_running_out_of_descriptors_is_survived():
    with Server.scripted() as server:
        plain(server, "chat", "say[warm]")
        limits = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        with server.socket() as sock:
            sock.sendall(b"GET /health HTTP/1.1\r\n\r\n")
            wait_until(lambda: "Too many open files" in server.log(), "accepting fails")
            resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, limits)
            assert read_reply(sock).status == 200


def test_an_idle_server_does_not_wake(server):
    def wakeups():
        tasks = Path(f"/proc/{server.process.pid}/task").glob("*/status")
        lines = [line for task in tasks for line in task.read_text().splitlines()]
        return sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)

    def is_still():
        before = wakeups()
        time.sleep(1)
        return wakeups() == before

    plain(server, "chat", "Hi", max_tokens=2)
    with server.socket(), server.websocket():
        wait_until(is_still, "no thread wakes for a second")


def test_a_port_in_use_is_one_line_with_the_remedy(scripted):
    command = [BUILD / "troupe", "serve", model_folder(), "--port", str(scripted.port)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert str(scripted.port) in line
    assert "--port" in line


def test_stopping_lets_short_requests_finish():
    with Server.scripted(drain_timeout_ms=1000 * PATIENCE_S) as server, server.socket() as idle:
        with (
            asking(server, "chat", "slow[50]", max_tokens=20) as sock,
            asking(server, "websocket", "slow[50]", max_tokens=20) as websocket,
        ):
            server.wait_for_load(running=2)
            server.process.send_signal(signal.SIGINT)
            assert read_to_end(idle) == b""
            send(websocket, input="Too late", stream_id="late")
            assert receive_until(websocket, {"error"})[-1]["status"] == 503
            assert receive_until(websocket)[-1]["response"]["usage"]["output_tokens"] == 20
            assert join_stream("chat", parse_sse("chat", read_reply(sock).body)).finish == "length"
        server.process.wait(PATIENCE_S)


def test_stopping_ends_long_requests_with_an_error():
    with (
        Server.scripted(drain_timeout_ms=50) as server,
        asking(server, "chat", ENDLESS) as streaming,
        asking(server, "chat", ENDLESS, stream=False) as waiting,
        server.websocket(max_queue=None) as websocket,
    ):
        send(websocket, input=ENDLESS)
        send(websocket, input="Queued behind it")
        server.wait_for_load(running=3)
        server.process.terminate()
        assert parse_sse("chat", read_reply(streaming).body)[-1]["error"]["code"] == "shutting_down"
        assert read_reply(waiting).error(503)["code"] == "shutting_down"
        assert receive_until(websocket)[-1]["type"] == "response.failed"
        assert json.loads(websocket.recv(PATIENCE_S))["status"] == 503
        with pytest.raises(ConnectionClosedOK, match="1001"):
            websocket.recv(PATIENCE_S)
        server.process.wait(PATIENCE_S)


def test_a_device_fault_ends_open_streams_with_its_text_and_then_the_server():
    with Server.scripted() as server, asking(server, "chat", ENDLESS) as streaming:
        server.exit_status = 1
        server.wait_for_load(running=1)
        fatal = server.post("/v1/completions", prompt="crash[2]").error(503)
        assert fatal["code"] == "engine_failed"
        assert "the device is lost" in fatal["message"]
        assert parse_sse("chat", read_reply(streaming).body)[-1]["error"] == fatal
        server.process.wait(PATIENCE_S)
        assert "the device is lost" in server.log()


def test_stopping_does_not_wait_for_stalled_clients():
    never = 2000 * PATIENCE_S
    settings = {"stalled_reader_timeout_ms": never, "header_timeout_ms": never}
    with (
        Server.scripted(drain_timeout_ms=50, **settings) as server,
        server.socket() as halfway,
        asking(server, "chat", "Go", top_logprobs=20),
        asking(server, "websocket", "Go", top_logprobs=20),
    ):
        halfway.sendall(b"GET /health HT")
        wait_until(lambda: server.metric("vllm:generation_tokens_total") >= 512, "both stall")
        server.process.terminate()
        assert server.process.wait(PATIENCE_S) == 0


def test_a_second_signal_stops_at_once():
    with (
        Server.scripted(drain_timeout_ms=2000 * PATIENCE_S) as server,
        server.socket() as idle,
        asking(server, "chat", "slow[100]") as sock,
        begin_reply(sock),
    ):
        server.process.terminate()
        assert read_to_end(idle) == b""
        server.process.terminate()
        assert server.process.wait(PATIENCE_S) == 0
