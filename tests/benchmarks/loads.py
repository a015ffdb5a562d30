"""What compare.py sends. A load makes one round's prompts, and returns what each server does with
them: a function that sends them, checks the replies, and gives figures by the name of their row."""

import difflib
import json
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from prompts import OLD_NAME, REWRITE_OPENING, REWRITTEN, Prompts
from servers import Reply, Server, ServerError

Figures = dict[str, float]
Trial = Callable[[Server], Figures]
Load = Callable[[Prompts, Collection[str]], Trial]  # The second is the rows that are wanted.

FIFTY_FIELDS = json.loads(Path(__file__).with_name("fifty-fields.json").read_text())
TEMPLATE_TOKENS = 8  # A chat's first few tokens are always the same, and may be cached.


def uncached(reply: Reply) -> Reply:
    if reply.cached_tokens > TEMPLATE_TOKENS:
        raise ServerError(f"{reply.cached_tokens} tokens of a new prompt came from a cache")
    return reply


def generate_all(server: Server, prompts: Sequence[list[int]], output_tokens: int) -> list[Reply]:
    with ThreadPoolExecutor(len(prompts)) as pool:
        return list(pool.map(lambda prompt: server.generate(prompt, output_tokens), prompts))


def prompt_rate(reply: Reply) -> float:
    return (reply.prompt_tokens - reply.cached_tokens) / (reply.first_token - reply.sent)


def decode_rate(reply: Reply) -> float:
    return (reply.output_tokens - 1) / (reply.last_token - reply.first_token)


def output_rate(replies: list[Reply]) -> float:
    seconds = max(r.last_token for r in replies) - min(r.sent for r in replies)
    return sum(r.output_tokens for r in replies) / seconds


def json_type(value: object) -> type:
    """To JSON Schema, 1.0 is an integer."""
    return int if isinstance(value, float) and value.is_integer() else type(value)


def fill_schema(server: Server, prompt: list[int]) -> float:
    """The rate leaves out the first delivery, so that its forced text is not a head start."""
    named = {"name": "reply", "schema": FIFTY_FIELDS}
    reply = server.complete(
        prompt,
        max_tokens=2048,
        response_format={"type": "json_schema", "json_schema": named},
        json_schema=FIFTY_FIELDS,  # llama.cpp's field on this route.
    )
    try:
        value = json.loads(reply.text)
    except json.JSONDecodeError as error:
        raise ServerError(f"the schema's reply is not JSON ({error}):\n{reply.text}") from None
    kinds = {"string": str, "integer": int, "boolean": bool}
    fields = FIFTY_FIELDS["properties"]
    expected = {name: kinds[field.get("type", "string")] for name, field in fields.items()}
    if not isinstance(value, dict) or {k: json_type(v) for k, v in value.items()} != expected:
        raise ServerError(f"the schema's reply has the wrong fields:\n{reply.text}")
    timed_share = 1 - len(reply.deliveries[0].text) / len(reply.text)
    characters = len(json.dumps(value, ensure_ascii=False)) * timed_share
    return characters / (reply.last_token - reply.first_token)


def prompt_then_schema(prompts: Prompts, rows: Collection[str]) -> Trial:
    """The schema's row times only the reply, so it reuses the prompt that was just read."""
    prompt = prompts.player(1024)

    def trial(server: Server) -> Figures:
        figures = {"prompt": prompt_rate(uncached(server.generate(prompt, 1)))}
        return figures | ({"schema": fill_schema(server, prompt)} if "schema" in rows else {})

    return trial


def one_stream(prompts: Prompts, _: Collection[str]) -> Trial:
    prompt = prompts.random_ids(32)
    return lambda server: {"one-stream": decode_rate(uncached(server.generate(prompt, 128)))}


def sixteen_streams(prompts: Prompts, _: Collection[str]) -> Trial:
    batch = [prompts.random_ids(32) for _ in range(16)]
    return lambda server: {
        "16-streams": output_rate([uncached(reply) for reply in generate_all(server, batch, 96)])
    }


def long_prompt(prompts: Prompts, _: Collection[str]) -> Trial:
    prompt = prompts.random_ids(4096)

    def trial(server: Server) -> Figures:
        reply = uncached(server.generate(prompt, 64))
        return {"long-prompt": prompt_rate(reply), "deep-decode": decode_rate(reply)}

    return trial


def follow(server: Server, prompt: list[int], arrivals: list[float], done: threading.Event) -> None:
    """Notes when each token comes, up to the first one after `done`."""
    with closing(server.stream(prompt, max_tokens=2400, ignore_eos=True)) as chunks:
        for _ in chunks:
            is_last = done.is_set()
            arrivals.append(time.perf_counter())
            if is_last:
                return
    raise ServerError("a stream ended before the long prompt was read")


def interruption(prompts: Prompts, _: Collection[str]) -> Trial:
    batch = [prompts.random_ids(32) for _ in range(4)]
    prompt = prompts.random_ids(2048)

    def trial(server: Server) -> Figures:
        streams: list[list[float]] = [[] for _ in batch]
        done = threading.Event()
        with ThreadPoolExecutor(len(batch)) as pool:
            pairs = zip(batch, streams, strict=True)
            followers = [pool.submit(follow, server, *pair, done) for pair in pairs]
            try:
                while min(map(len, streams)) < 16 and not any(f.done() for f in followers):
                    time.sleep(0.01)
                reply = uncached(server.generate(prompt, 1))
            finally:
                done.set()
            for follower in followers:
                follower.result()
        server.wait_until_idle()
        gaps = [b - a for arrivals in streams for a, b in pairwise(arrivals) if b > reply.sent]
        return {"pause": 1000 * max(gaps), "pause-prompt": prompt_rate(reply)}

    return trial


def shared_prefix(prompts: Prompts, _: Collection[str]) -> Trial:
    prefix = prompts.random_ids(1024)
    batch = [prefix + prompts.random_ids(16) for _ in range(8)]

    def trial(server: Server) -> Figures:
        replies = generate_all(server, batch, 32)
        uncached(min(replies, key=lambda reply: reply.cached_tokens))
        return {"shared-prefix": output_rate(replies)}

    return trial


def rewrite(prompts: Prompts, _: Collection[str]) -> Trial:
    prompt = prompts.rewrite()

    def trial(server: Server) -> Figures:
        reply = uncached(server.complete(prompt, max_tokens=400, stop=["```"]))
        code = REWRITE_OPENING + reply.text
        likeness = difflib.SequenceMatcher(None, code, REWRITTEN, autojunk=False).ratio()
        if OLD_NAME in code or likeness < 0.95:
            raise ServerError(f"the rewrite is not the code with its variable renamed:\n{code}")
        return {"rewrite": decode_rate(reply)}

    return trial


def prose(prompts: Prompts, _: Collection[str]) -> Trial:
    """Both servers are Troupe, so they must write the same."""
    prompt = prompts.essay()
    texts = set()

    def trial(server: Server) -> Figures:
        reply = uncached(server.generate(prompt, 128))
        texts.add(reply.text)
        if len(texts) > 1:
            raise ServerError(f"speculation changed a reply: {texts}")
        return {"prose": decode_rate(reply)}

    return trial
