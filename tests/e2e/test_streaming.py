"""What a stream carries, on every route and transport."""

import random
import time

import pytest
from harness import Server, begin_reply, request_bytes
from routes import (
    HTTP_ROUTES,
    LAST_EVENTS,
    PATHS,
    ROUTES,
    body_for,
    join_choices,
    join_stream,
    parse_sse,
    plain,
    receive,
    send,
    stream_payloads,
    streamed,
)


@pytest.mark.parametrize("route", ROUTES)
def test_characters_cut_at_every_token(scripted, route):
    text = "鬱 🦜 ฬ"
    count = len(scripted.tokenize(text))
    assert count > len(text), "some characters must take several tokens"
    own_bytes = plain(scripted, "chat", f"say[{text}]", max_tokens=count, top_logprobs=1).logprobs
    own_bytes = [bytes(entry["bytes"]) for entry in own_bytes]
    assert b"".join(own_bytes) == text.encode()
    for cut in range(1, count + 1):
        ask = {"prompt": f"say[{text}]", "max_tokens": cut, "top_logprobs": 1}
        output = streamed(scripted, route, **ask)
        assert output == plain(scripted, route, **ask)
        assert output.text == b"".join(own_bytes[:cut]).decode(errors="replace")
        assert (output.finish, len(output.logprobs)) == ("length", cut)
        if route != "completions":
            assert [bytes(entry["bytes"]) for entry in output.logprobs] == own_bytes[:cut]


@pytest.mark.parametrize("route", ROUTES)
def test_stop_string_across_tokens(scripted, route):
    assert len(scripted.tokenize("Hello wonderful world")) == 3
    ask = {"prompt": "say[Hello wonderful world again]", "stop": ["ful wo"]}
    output = streamed(scripted, route, **ask)
    assert (output.text, output.finish, output.stop_reason) == ("Hello wonder", "stop", "ful wo")
    assert output == plain(scripted, route, **ask)
    kept = streamed(scripted, route, include_stop_str_in_output=True, **ask)
    assert kept.text == "Hello wonderful wo"


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("max_tokens", "finish"), [(None, "stop"), (2, "length")])
def test_half_a_stop_string_is_flushed(scripted, route, max_tokens, finish):
    output = streamed(scripted, route, "say[Hello world]", stop="world!", max_tokens=max_tokens)
    assert (output.text, output.finish, output.stop_reason) == ("Hello world", finish, None)


@pytest.mark.parametrize("route", ROUTES)
def test_stop_token_id(scripted, route):
    output = streamed(scripted, route, "Go", stop_token_ids=[1003])
    assert (output.token_ids, output.stop_reason) == ([1000, 1001, 1002, 1003], 1003)


@pytest.mark.parametrize("route", ROUTES)
def test_held_text_longer_than_the_credit(scripted, route):
    """Tokens that bring no text must be acknowledged too, or the stream would stop for good."""
    digits = "0123456789" * 20
    assert len(scripted.tokenize(digits)) == 200
    with Server.scripted(stream_credit=8) as server:
        payloads = stream_payloads(server, route, f"say[{digits}]", stop=digits + "!")
    assert join_stream(route, payloads).text == digits


@pytest.mark.parametrize("route", ["chat", "completions"])
@pytest.mark.parametrize("options", [None, {}, {"include_usage": True}])
def test_usage_comes_only_on_request(scripted, route, options):
    chunks = stream_payloads(scripted, route, "Go", max_tokens=3, stream_options=options)
    assert [chunk for chunk in chunks if "timings" in chunk] == chunks[-1:]
    assert [chunk for chunk in chunks if "usage" in chunk] == (chunks[-1:] if options else [])
    assert [chunk for chunk in chunks if not chunk["choices"]] == (chunks[-1:] if options else [])
    if options:
        assert chunks[-1]["usage"]["completion_tokens"] == 3
        assert chunks[-1]["usage"]["prompt_tokens_details"]["cached_tokens"] >= 0


def test_several_prompts_and_choices(scripted):
    prompts = ["say[one]", "say[two two]", "say[three three three]"]
    texts = [prompt[4:-1] for prompt in prompts for _ in range(2)]
    for form in (prompts, [scripted.tokenize(prompt) for prompt in prompts]):
        reply = scripted.post("/v1/completions", prompt=form, n=2).ok()
        assert [(c["index"], c["text"]) for c in reply["choices"]] == list(enumerate(texts))
        assert reply["usage"]["prompt_tokens"] == sum(len(scripted.tokenize(p)) for p in prompts)
        chunks = stream_payloads(scripted, "completions", form, n=2, max_tokens=9)
        parts = [choice for chunk in chunks for choice in chunk["choices"]]
        assert [join_choices(p for p in parts if p["index"] == i).text for i in range(6)] == texts


@pytest.mark.parametrize("route", ROUTES)
def test_readers_with_random_pauses_lose_nothing(scripted, route):
    """Megabytes through a small window, so that the stream runs out of credit again and again."""
    count, dice = 2000, random.Random(route)
    body = body_for(route, "Go", max_tokens=count, top_logprobs=10, return_token_ids=True)

    def dawdle():
        if dice.random() < 0.01:
            time.sleep(dice.uniform(0, 0.05))

    with scripted.socket(receive_bytes=8192) as sock:
        if route == "websocket":
            with scripted.websocket(sock=sock) as websocket:
                send(websocket, **body)
                payloads = [receive(websocket)]
                while payloads[-1]["type"] not in LAST_EVENTS:
                    dawdle()
                    payloads.append(receive(websocket))
        else:
            sock.sendall(request_bytes(PATHS[route], body | {"stream": True}))
            data = bytearray()
            with begin_reply(sock) as reply:
                while piece := reply.read(dice.randint(1, 2000)):
                    dawdle()
                    data += piece
            payloads = parse_sse(route, data)
    output = join_stream(route, payloads)
    assert output.token_ids == list(range(1000, 1000 + count))
    assert output.text == scripted.post("/detokenize", tokens=output.token_ids).ok()["prompt"]


@pytest.mark.parametrize("route", ROUTES)
def test_a_failure_in_mid_stream_is_an_error_event(scripted, route):
    *before, last = stream_payloads(scripted, route, "fail[3]", max_tokens=9)
    assert len(before) >= 3
    if "response" in last:
        assert (last["type"], last["response"]["status"]) == ("response.failed", "failed")
    error = last.get("response", last)["error"]
    assert error["type"] == "server_error"
    assert isinstance(error["code"], str)
    assert plain(scripted, route, "say[fine]").text == "fine"


@pytest.mark.parametrize("route", HTTP_ROUTES)
def test_a_failure_of_a_plain_request_is_a_500(scripted, route):
    scripted.post(PATHS[route], **body_for(route, "fail[3]")).error(500)


def test_only_comments_come_before_the_first_token():
    with Server.scripted(keep_alive_interval_ms=20) as server:
        reply = server.post(PATHS["chat"], stream=True, **body_for("chat", "slow[300] say[Hi]"))
    assert reply.body.startswith(b": keep-alive\n\n")
    deltas = [chunk["choices"][0]["delta"] for chunk in parse_sse("chat", reply.body)[:2]]
    assert deltas == [{"role": "assistant", "content": ""}, {"content": "Hi"}]
