"""What `troupe bench` sends, and when."""

import json
import os.path
import threading

import pytest
from bencher import bench, column, refusal, report, result
from harness import PATIENCE_S
from mock_servers import count_words, text_of

PROBES = 2


@pytest.mark.parametrize("api", ["completions", "chat"])
def test_prompts_have_the_length_asked(mock, api):
    flags = "--input-output-len 20,2 --input-output-len 1000,3 --concurrency 1,2 --requests 3"
    cases = report(f"--url {mock.url} --api {api} {flags}")["cases"]
    asked = [(case["input_tokens"], case["output_tokens"], case["concurrency"]) for case in cases]
    assert asked == [(20, 2, 1), (20, 2, 2), (1000, 3, 1), (1000, 3, 2)]
    for case in cases:
        assert column(case["results"][0], "prompt_tokens") == [case["input_tokens"]] * 3
        assert column(case["results"][0], "output_tokens") == [case["output_tokens"]] * 3
    assert mock.bodies[-1]["model"] == "mock"
    assert mock.bodies[-1]["ignore_eos"] is True
    assert ("messages" in mock.bodies[-1]) == (api == "chat")


def test_a_tokenizer_that_splits_words_still_gets_the_length(make_mock):
    mock = make_mock(count=lambda text: count_words(text) + text.count("e"))
    measured = result(f"--url {mock.url} --input-output-len 2000,1")
    assert column(measured, "prompt_tokens") == pytest.approx([2000] * 8, rel=0.02)


def test_a_length_that_cannot_be_had_is_told(mock):
    measured = result(f"--url {mock.url} --api chat --input-output-len 4,1")
    assert measured["mean_prompt_tokens"] == 12
    assert "Prompts had 12.0 tokens, not 4" in measured["notes"][0]


def test_no_prompt_starts_like_another_even_of_an_earlier_command(mock):
    for _ in range(2):
        bench(f"--url {mock.url} --seed 1 --rounds 2 --requests 10 --input-output-len 50,2")
    starts = [tuple(text_of(body).split()[:8]) for body in mock.bodies if body["max_tokens"] == 2]
    assert len(set(starts)) == len(starts) == 2 * (1 + 2 * 10)


def test_shared_prefixes(mock):
    flags = "--input-output-len 100,1 --shared-prefix-len 80 --prefix-groups 2 --requests 12"
    assert result(f"--url {mock.url} {flags}")["mean_prompt_tokens"] == 100
    warm_up, *prompts = [text_of(body).split() for body in mock.bodies[PROBES:]]
    for group in (prompts[0::2], prompts[1::2]):
        assert len(os.path.commonprefix(group)) == 80 - 1  # The mock's own token comes first.
    assert len({tuple(words[:8]) for words in [warm_up, *prompts]}) == 3


def test_a_prompts_file_is_sent_once_and_as_it_is(mock, tmp_path):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "é?"}]
    lines = [{"prompt": "one"}, {"messages": messages, "max_tokens": 2}]
    file = tmp_path / "prompts.jsonl"
    file.write_text("".join(json.dumps(line) + "\r\n" for line in lines), "utf-8-sig")
    measured = result(f"--url {mock.url} --prompts {file} --max-tokens 5")
    assert column(measured, "output_tokens") == [5, 2]
    _warm_up, first, second = mock.bodies
    assert first["messages"] == [{"role": "user", "content": "one"}]
    assert second["messages"] == messages
    assert "ignore_eos" not in first
    assert "use --api chat" in refusal(f"--url {mock.url} --prompts {file} --api completions", 2)
    file.write_text('"good"\n{bad\n')
    assert f"{file}, line 2" in refusal(f"--url {mock.url} --prompts {file}", 1)


def test_a_schema_and_extra_fields(mock, tmp_path):
    (tmp_path / "schema.json").write_text('{"type": "object"}', "utf-8-sig")
    extra = json.dumps({"temperature": None, "seed": 5})
    bench(f"--url {mock.url} --schema {tmp_path}/schema.json --extra-body '{extra}'")
    body = mock.bodies[-1]
    assert body["response_format"] == {
        "type": "json_schema",
        "json_schema": {"name": "bench", "schema": {"type": "object"}},
    }
    assert "messages" in body and body["seed"] == 5
    assert not {"ignore_eos", "temperature"} & set(body)


def test_concurrency_is_reached_and_never_passed(mock):
    together = threading.Barrier(5, timeout=PATIENCE_S)

    def reply(body):
        if body["max_tokens"] == 2:
            together.wait()
        return mock.plain_reply(body)

    mock.reply = reply
    flags = "--concurrency 5 --requests 20 --warmup 0 --input-output-len 16,2"
    measured = result(f"--url {mock.url} {flags}")
    assert measured["succeeded"] == 20
    spans = [(r["sent_ms"], r["due_ms"] + r["total_ms"]) for r in measured["requests"]]
    assert max(sum(start <= at < end for start, end in spans) for at, _ in spans) == 5


def test_arrivals_do_not_wait_for_replies(mock):
    everyone = threading.Barrier(30, timeout=PATIENCE_S)

    def reply(body):
        if body["max_tokens"] == 2:
            everyone.wait()
        return mock.plain_reply(body)

    mock.reply = reply
    flags = f"--url {mock.url} --rate 200 --requests 30 --warmup 0 --input-output-len 16,2"
    first, again, other = (result(f"{flags} --seed {seed}") for seed in (1, 1, 2))
    assert first["succeeded"] == 30
    assert column(first, "due_ms") == column(again, "due_ms") != column(other, "due_ms")
    assert all(request["sent_ms"] >= request["due_ms"] for request in first["requests"])


def test_a_request_that_must_wait_is_timed_from_when_it_was_due(mock):
    mock.reply = lambda body: mock.plain_reply(body, pause_s=0.05)
    flags = "--rate 10000 --concurrency 1 --requests 5 --input-output-len 16,1"
    measured = result(f"--url {mock.url} {flags}")
    for place, request in enumerate(measured["requests"], 1):
        assert request["due_ms"] + request["ttft_ms"] >= 50 * place
    assert "after they were due" in measured["notes"][0]


def test_two_servers_take_turns(make_mock):
    a, b = make_mock(model="a", key="key-a"), make_mock(model="b", key="key-b")
    b.bodies = a.bodies
    flags = f"--url {a.url} --url {b.url}/v1 --api-key key-a --api-key key-b --requests 2"
    (case,) = report(f"{flags} --warmup 0")["cases"]
    assert "".join(body["model"] for body in a.bodies[2 * PROBES :]) == "aabbbbaaaabbbbaa"
    first, second = (measured["ttft_ms"]["p50"] for measured in case["results"])
    assert case["b_over_a"]["ttft_ms"]["p50"] == pytest.approx(second / first)


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--input-output-len 1024", "such as 1024,512"),
        ("--input-output-len 0,5", "such as 1024,512"),
        ("--input-output-len 5,99999999999", "such as 1024,512"),
        ("--input-output-len 5,5,5", "such as 1024,512"),
        ("--shared-prefix-len 128", "below 128"),
        ("--concurrency 0", "--concurrency"),
        ("--rate 0", "--rate"),
        ("--rate nan", "--rate"),
        ("--rate 1 --concurrency 1,2", "takes one number"),
        ("--prompts a.txt --input-output-len 5,5", "excludes"),
        ("--max-tokens 5", "requires --prompts"),
        ("--quant q8", "excludes"),
        ("--model a --model b", "once for each --url"),
        ("--extra-body []", "JSON object"),
        ("--api-key 'a\nb'", "one line"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_sent(mock, flags, cause):
    assert cause in refusal(f"--url {mock.url} {flags}", 2)
    assert mock.bodies == []
