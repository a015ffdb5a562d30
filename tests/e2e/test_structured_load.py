"""Grammars under load: large ones, many of them, and beside other requests."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import jsonschema
import pytest
from harness import Server, read_reply, request_bytes, wait_until
from routes import body_for, join_choices, plain, streamed

COMPILATIONS = "troupe:grammar_compilations_total"
WAITING = "troupe:grammar_requests_waiting"


def record(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


PERSON = record(
    first_name={"type": "string", "maxLength": 8},
    year_of_birth={"type": "integer", "minimum": 1900, "maximum": 2100},
    favourite_colour={"enum": ["red", "light green", "light blue"]},
)


def at_once(function, arguments, threads=None):
    with ThreadPoolExecutor(threads or len(arguments)) as pool:
        return list(pool.map(function, arguments))


def slow_schema(number):
    """Only automata that remember the last 13 letters can tell its strings."""
    pattern = f"{number}.*a[ab]{{12}}$"
    return {"type": "string", "pattern": pattern, "not": {"pattern": "b[ab]{11}c"}}


LARGE_SCHEMAS = {
    "maxLength": ({"type": "string", "maxLength": 100_000}, "short"),
    "enum": ({"enum": [f"choice {number}" for number in range(10_000)]}, "choice 7351"),
    "optional arrays": (
        record(**{f"list{n}": {"type": "array", "items": {"type": "integer"}} for n in range(25)})
        | {"required": []},
        {},
    ),
}


@pytest.mark.parametrize("name", LARGE_SCHEMAS)
def test_a_large_schema_holds_up_no_step(scripted, name):
    schema, value = LARGE_SCHEMAS[name]
    sat_out = scripted.metric("troupe:grammar_rows_sat_out_total")
    output = plain(scripted, "completions", f"say[{json.dumps(value)}]", guided_json=schema)
    assert (json.loads(output.text), output.finish) == (value, "stop")
    assert scripted.metric("troupe:grammar_rows_sat_out_total") == sat_out


def test_128_tools_hold_up_no_step(scripted):
    parameters = [record(**{f"field{n}": {"type": "integer"}}) for n in range(128)]
    tools = [
        {"type": "function", "function": {"name": f"tool{n}", "parameters": schema}}
        for n, schema in enumerate(parameters)
    ]
    sat_out = scripted.metric("troupe:grammar_rows_sat_out_total")
    body = body_for("chat", "Go.", tools=tools, tool_choice="required", parallel_tool_calls=False)
    (call,) = scripted.post("/v1/chat/completions", **body).ok()["choices"][0]["message"][
        "tool_calls"
    ]
    schema = parameters[int(call["function"]["name"].removeprefix("tool"))]
    jsonschema.validate(json.loads(call["function"]["arguments"]), schema)
    assert scripted.metric("troupe:grammar_rows_sat_out_total") == sat_out


def test_a_mask_past_the_budget_sits_out_and_one_past_the_cache_fails_alone():
    # Nearly every token leads to a state of its own.
    tangled = "Say:(.*[a-m].{12}!|.*[aeiou].{9};|.*[g-t].{15}!)"
    with Server.scripted(grammar_cache_mb=2) as server, server.socket() as bystander:
        words = {"prompt": "slow[5]", "guided_regex": "[a-z]{60}"}
        bystander.sendall(request_bytes("/v1/completions", words | {"max_tokens": 60}))
        error = server.post("/v1/completions", prompt="Hi", guided_regex=tangled).error(400)
        assert (error["code"], error["param"]) == ("grammar_too_large", "guided_regex")
        assert server.metric("troupe:grammar_rows_sat_out_total") > 0
        text = read_reply(bystander).ok()["choices"][0]["text"]
        assert text == plain(server, "completions", **words).text


def test_plain_and_constrained_requests_in_one_batch_equal_their_runs_alone():
    asks = [
        {"guided_json": PERSON, "n": 3, "seed": 1},
        {"guided_json": PERSON, "temperature": 0, "top_logprobs": 2},
        {"guided_regex": r"(\d{1,3}\.){3}\d{1,3}", "seed": 2, "repetition_penalty": 1.3},
        {"guided_choice": ["yes, of course", "no, never"], "seed": 3, "top_p": 0.7},
        {"seed": 4, "max_tokens": 24, "ignore_eos": True},
    ]

    def choices(server, ask):
        body = body_for("completions", "Ada Lovelace:", **{"max_tokens": 64} | ask)
        reply = server.post("/v1/completions", return_token_ids=True, **body).ok()
        return [join_choices([choice]) for choice in reply["choices"]]

    with Server.real("--no-prefix-caching", "--max-num-seqs", 1) as server:
        alone = [choices(server, ask) for ask in asks]
    with Server.real("--kv-cache-tokens", 96) as server:
        assert at_once(lambda ask: choices(server, ask), asks) == alone
        assert server.metric("vllm:num_preemptions_total") > 0
    for output in alone[0] + alone[1]:
        jsonschema.validate(json.loads(output.text), PERSON)
    assert len({output.text for output in alone[0]}) > 1
    assert re.fullmatch(asks[2]["guided_regex"], alone[2][0].text)


@pytest.mark.parametrize("sampling", [{"temperature": 0}, {"seed": 7, "top_k": 20}])
def test_logprobs_change_no_token_and_are_the_raw_models(server, sampling):
    prompt = server.tokenize("Ada Lovelace:")
    ask = {"guided_json": PERSON, "max_tokens": 64, **sampling}
    without = streamed(server, "completions", prompt, **ask)
    with_logprobs = streamed(server, "completions", prompt, top_logprobs=1, **ask)
    assert with_logprobs.token_ids == without.token_ids
    whole = {"prompt": prompt + without.token_ids, "max_tokens": 0, "echo": True, "logprobs": 0}
    scored = server.post("/v1/completions", **whole).ok()["choices"][0]["logprobs"]
    assert with_logprobs.logprobs == scored["token_logprobs"][len(prompt) :]


def test_forced_tokens_save_steps_and_the_phases_add_up(server):
    steps = server.metric("troupe:step_time_seconds_count")
    reply = server.post("/v1/completions", prompt="Ada:", guided_json=PERSON, max_tokens=64).ok()
    timings = reply["timings"]
    picked = reply["usage"]["completion_tokens"] - timings["forced_tokens"]
    assert timings["forced_tokens"] >= 15
    assert server.metric("troupe:step_time_seconds_count") - steps == 1 + picked
    assert timings["phases_ms"]["grammar"] > 0
    assert sum(timings["phases_ms"].values()) == pytest.approx(timings["total_ms"], abs=0.01)


def test_requests_that_share_a_schema_compile_it_once():
    body = {"prompt": "Hi", "guided_json": PERSON, "max_tokens": 64}
    with Server.scripted() as server, ExitStack() as stack:
        sockets = [stack.enter_context(server.socket()) for _ in range(200)]
        for sock in sockets:
            sock.sendall(request_bytes("/v1/completions", body))
        assert len({read_reply(sock).ok()["choices"][0]["text"] for sock in sockets}) == 1
        assert server.metric(COMPILATIONS) == 1
        assert server.metric("troupe:grammar_cache_hits_total") == 199


def test_slow_grammars_block_nobody_and_stop_when_their_clients_leave():
    count = 300
    with Server.scripted() as server:
        with ExitStack() as stack:
            for number in range(count):
                body = {"prompt": "Hi", "guided_json": slow_schema(number)}
                stack.enter_context(server.socket()).sendall(request_bytes("/v1/completions", body))
            wait_until(lambda: server.metric(WAITING) > count / 2, "the grammars queue up")
            assert plain(server, "completions", "say[free]").text == "free"
            assert server.metric(WAITING) > 0
        wait_until(lambda: server.metric(WAITING) == 0, "nobody waits")
        wait_until(lambda: server.metric(COMPILATIONS, outcome="cancelled"), "compilations stop")
        assert plain(server, "completions", "Hi", guided_choice=["still here"]).text == "still here"
        assert server.metric(COMPILATIONS) < count / 2


def test_memory_levels_off_over_thousands_of_schemas():
    def ask(number):
        fields = {f"field {number} {n}": {"type": "string", "maxLength": 5 + n} for n in range(4)}
        body = {"prompt": "Hi", "guided_json": record(**fields), "max_tokens": 200}
        if number % 10 > 0:
            assert list(json.loads(plain(server, "completions", **body).text)) == list(fields)
        else:
            with server.socket() as sock:
                sock.sendall(request_bytes("/v1/completions", body))

    with Server.scripted(grammar_cache_mb=2) as server:
        resident = []
        for first in range(0, 3000, 1000):
            at_once(ask, range(first, first + 1000), threads=8)
            server.wait_for_idle()
            assert 0 < server.metric("troupe:grammar_cache_bytes") <= 2e6
            resident.append(server.metric("troupe:process_resident_memory_bytes"))
        assert server.metric(COMPILATIONS, outcome="compiled") >= 2700
    if not os.environ.get("TROUPE_SANITIZED"):  # A sanitizer keeps freed memory.
        assert resident[2] - resident[1] < 4e6
