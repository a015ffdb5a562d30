"""One way to ask every generation route, so that a test can hold for all of them."""

import json
from dataclasses import dataclass, field

from harness import PATIENCE_S

PATHS = {
    "chat": "/v1/chat/completions",
    "completions": "/v1/completions",
    "responses": "/v1/responses",
    "websocket": "/v1/responses",
}
ROUTES = list(PATHS)
HTTP_ROUTES = ROUTES[:3]
LAST_EVENTS = {"response.completed", "response.incomplete", "response.failed", "error"}


def body_for(route, prompt, max_tokens=None, top_logprobs=None, **fields):
    if route == "chat":
        own = {"messages": [{"role": "user", "content": prompt}], "max_tokens": max_tokens}
        own |= {"logprobs": top_logprobs is not None, "top_logprobs": top_logprobs}
    elif route == "completions":
        own = {"prompt": prompt, "max_tokens": max_tokens or 20000, "logprobs": top_logprobs}
    else:
        own = {"input": prompt, "max_output_tokens": max_tokens, "top_logprobs": top_logprobs}
    return own | fields


def parse_sse(route, data):
    """The payloads of a whole stream, whose framing must be exact and whose text valid UTF-8."""
    *blocks, rest = data.decode().split("\n\n")
    assert rest == ""
    blocks = [block for block in blocks if not block.startswith(":")]
    if route != "responses":
        assert blocks.pop() == "data: [DONE]"
    payloads = []
    for block in blocks:
        *names, line = block.split("\n")
        assert line.startswith("data: ")
        payloads.append(json.loads(line.removeprefix("data: ")))
        assert names == ([f"event: {payloads[-1]['type']}"] if route == "responses" else [])
    return payloads


def send(websocket, kind="response.create", **fields):
    websocket.send(json.dumps({"type": kind, **fields}))


def receive(websocket):
    message = websocket.recv(PATIENCE_S)
    assert isinstance(message, str), "events are text frames"
    return json.loads(message)


def receive_until(websocket, kinds=LAST_EVENTS):
    events = [receive(websocket)]
    while events[-1]["type"] not in kinds:
        events.append(receive(websocket))
    return events


def stream_payloads(server, route, prompt, **fields):
    body = body_for(route, prompt, **fields)
    if route == "websocket":
        with server.websocket() as websocket:
            send(websocket, **body)
            return receive_until(websocket)
    reply = server.post(PATHS[route], stream=True, **body)
    assert reply.status == 200, reply.body
    assert reply.headers["Content-Type"].startswith("text/event-stream")
    return parse_sse(route, reply.body)


@dataclass
class Output:
    """One choice, however it was carried."""

    text: str = ""
    finish: str | None = None
    stop_reason: str | int | None = None
    token_ids: list = field(default_factory=list)
    logprobs: list = field(default_factory=list)


def join_choices(choices):
    output = Output()
    for choice in choices:
        assert output.finish is None, "nothing follows the finish"
        message = choice.get("delta") or choice.get("message")
        output.text += message["content"] if message else choice["text"]
        output.token_ids += choice.get("token_ids", [])
        if logprobs := choice["logprobs"]:
            output.logprobs += logprobs["content" if message else "token_logprobs"]
        output.finish, output.stop_reason = choice["finish_reason"], choice.get("stop_reason")
    return output


def read_response(response):
    parts = [part for item in response["output"] for part in item["content"]]
    reason = (response["incomplete_details"] or {"reason": "stop"})["reason"]
    return Output(
        text="".join(part["text"] for part in parts),
        finish="length" if reason == "max_output_tokens" else reason,
        stop_reason=response["stop_reason"],
        token_ids=response.get("token_ids", []),
        logprobs=[entry for part in parts for entry in part["logprobs"]],
    )


def join_stream(route, payloads):
    if route in ("chat", "completions"):
        return join_choices(choice for payload in payloads for choice in payload["choices"])
    assert [event["sequence_number"] for event in payloads] == list(range(len(payloads)))
    deltas = [event for event in payloads if event["type"] == "response.output_text.delta"]
    output = read_response(payloads[-1]["response"])
    assert "".join(event["delta"] for event in deltas) == output.text
    assert [entry for event in deltas for entry in event["logprobs"]] == output.logprobs
    assert [token for event in deltas for token in event.get("token_ids", [])] == output.token_ids
    return output


def streamed(server, route, prompt, **fields):
    payloads = stream_payloads(server, route, prompt, return_token_ids=True, **fields)
    return join_stream(route, payloads)


def plain(server, route, prompt, **fields):
    body = body_for(route, prompt, return_token_ids=True, **fields)
    reply = server.post(PATHS[route], **body).ok()
    return join_choices(reply["choices"]) if "choices" in reply else read_response(reply)
