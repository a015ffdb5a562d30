"""The official client against the real server and model. Every reply must fit its types."""

import openai
import pytest
from openai.types import Completion, Model
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponsesServerEvent, ResponseStreamEvent
from pydantic import TypeAdapter

QUESTION = "What is the capital of France?"
MESSAGES = [{"role": "user", "content": QUESTION}]
GREEDY = {"model": "test/smol", "temperature": 0}
ENDINGS = ("response.completed", "response.incomplete", "response.failed", "error")


def validate(kind, *replies):
    """The client builds its objects without checking them."""
    adapter = TypeAdapter(kind)
    for reply in replies:
        adapter.validate_python(reply.to_dict(), strict=True)


def check_timings(timings):
    assert 0 < timings["ttft_ms"] < timings["total_ms"]
    assert timings["tpot_ms"] > 0
    assert sum(timings["phases_ms"].values()) == pytest.approx(timings["total_ms"], abs=0.02)


def receive_response(connection):
    events = [connection.recv()]
    while events[-1].type not in ENDINGS:
        events.append(connection.recv())
    validate(ResponsesServerEvent, *events)
    return events[-1].response


def test_models(client):
    (model,) = client.models.list()
    validate(Model, model)
    assert (model.id, model.max_model_len) == ("test/smol", 8192)
    assert client.models.retrieve("test/smol") == model
    with pytest.raises(openai.NotFoundError, match="test/smol"):
        client.chat.completions.create(model="gpt-4", messages=MESSAGES)


def test_chat_plain_and_streamed(client, server):
    ask = GREEDY | {"messages": MESSAGES, "max_tokens": 40, "logprobs": True, "top_logprobs": 2}
    reply = client.chat.completions.create(**ask)
    validate(ChatCompletion, reply)
    (choice,) = reply.choices
    assert "Paris" in choice.message.content
    assert choice.finish_reason == "stop"
    assert len(choice.logprobs.content) == reply.usage.completion_tokens
    assert all(entry.top_logprobs[0].token == entry.token for entry in choice.logprobs.content)
    check_timings(reply.timings)
    assert server.get(f"/v1/requests/{reply.id}").ok()["timings"] == reply.timings

    chunks = list(client.chat.completions.create(stream=True, **ask))
    validate(ChatCompletionChunk, *chunks)
    deltas = [chunk.choices[0].delta for chunk in chunks]
    assert [delta.role for delta in deltas] == ["assistant"] + [None] * (len(deltas) - 1)
    assert "".join(delta.content for delta in deltas) == choice.message.content
    check_timings(chunks[-1].timings)

    with client.chat.completions.stream(stream_options={"include_usage": True}, **ask) as stream:
        final = stream.get_final_completion()
    assert final.choices[0].message.content == choice.message.content
    assert final.choices[0].logprobs.content == choice.logprobs.content
    assert final.usage.total_tokens == reply.usage.total_tokens


def test_the_stream_helper_counts_each_choices_logprobs_once(client):
    ask = GREEDY | {"messages": MESSAGES, "n": 2, "logprobs": True}
    with client.chat.completions.stream(**ask) as stream:
        first, second = stream.get_final_completion().choices
    assert first.logprobs.content == second.logprobs.content


def test_what_a_stored_response_cannot_do_is_an_error(client):
    stored = client.responses.create(input=QUESTION, max_output_tokens=1, **GREEDY)
    with pytest.raises(openai.BadRequestError, match="stream"):
        client.responses.retrieve(stored.id, stream=True)
    with pytest.raises(openai.NotFoundError, match="no route"):
        client.responses.input_items.list(stored.id)


@pytest.mark.filterwarnings("ignore:deprecated")
def test_a_list_of_prompts_has_one_record(client, server):
    reply = client.completions.create(prompt=["One, two,", "A, B,"], max_tokens=2, **GREEDY)
    record = server.get(f"/v1/requests/{reply.id}").ok()
    assert record["usage"] == {"prompt_tokens": reply.usage.prompt_tokens, "completion_tokens": 4}
    assert record["timings"] == reply.timings


@pytest.mark.filterwarnings("ignore:deprecated")
def test_completions_plain_and_streamed(client):
    ask = GREEDY | {"prompt": "Monday, Tuesday, Wednesday,", "logprobs": 1}
    reply = client.completions.create(**ask)
    validate(Completion, reply)
    assert reply.choices[0].text.startswith(" Thursday")
    assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (16, "length")
    check_timings(reply.timings)

    chunks = list(client.completions.create(stream=True, **ask))
    validate(Completion, chunks[-1])  # The type has no room for the others' null finish_reason.
    assert "".join(chunk.choices[0].text for chunk in chunks) == reply.choices[0].text
    offsets = [offset for chunk in chunks for offset in chunk.choices[0].logprobs.text_offset]
    assert offsets == reply.choices[0].logprobs.text_offset
    check_timings(chunks[-1].timings)


def test_responses_plain_and_streamed(client):
    ask = GREEDY | {"input": QUESTION, "max_output_tokens": 40, "top_logprobs": 1}
    reply = client.responses.create(**ask)
    validate(Response, reply)
    assert reply.status == "completed"
    assert "Paris" in reply.output_text
    check_timings(reply.timings)

    events = list(client.responses.create(stream=True, **ask))
    validate(ResponseStreamEvent, *events)
    assert list(dict.fromkeys(event.type.removeprefix("response.") for event in events)) == [
        *("created", "in_progress", "output_item.added", "content_part.added"),
        *("output_text.delta", "output_text.done", "content_part.done", "output_item.done"),
        "completed",
    ]
    check_timings(events[-1].response.timings)

    with client.responses.stream(**ask) as stream:
        snapshots = [event.snapshot for event in stream if event.type.endswith("text.delta")]
        assert snapshots[-1] == stream.get_final_response().output_text == reply.output_text


def test_stored_responses(client):
    ask = GREEDY | {"max_output_tokens": 8}
    first = client.responses.create(input=QUESTION, instructions="Be brief.", **ask)
    assert client.responses.retrieve(first.id) == first
    more = {"role": "user", "content": "And of Spain?"}
    continued = client.responses.create(input=[more], previous_response_id=first.id, **ask)
    spelt_out = client.responses.create(input=[*MESSAGES, *first.output, more], store=False, **ask)
    assert continued.output_text == spelt_out.output_text
    assert continued.usage.input_tokens == spelt_out.usage.input_tokens

    client.responses.delete(first.id)
    for gone in (first, spelt_out):
        with pytest.raises(openai.NotFoundError):
            client.responses.retrieve(gone.id)
        with pytest.raises(openai.BadRequestError) as refusal:
            client.responses.create(input="Hi", previous_response_id=gone.id, **ask)
        assert refusal.value.code == "previous_response_not_found"


def test_websocket_runs_lanes_at_once_and_cancels_one(client, server):
    questions = {"a": QUESTION, "b": "Name three colours.", "c": "What is 2 + 2?"}
    endless = {"input": "Tell a story.", "ignore_eos": True, "stream_id": "endless"}
    events, ended = [], {}
    with client.responses.connect() as connection:
        connection.send({"type": "response.create", **endless})
        for lane, question in questions.items():
            connection.response.create(
                input=question, stream_id=lane, max_output_tokens=12, **GREEDY
            )
        while "endless" not in ended:
            events.append(event := connection.recv())
            if event.type in ENDINGS:
                ended[event.stream_id] = event
                if ended.keys() == questions.keys():
                    connection.send({"type": "response.cancel", "stream_id": "endless"})
    validate(ResponsesServerEvent, *events)

    assert ended["endless"].type == "response.incomplete"
    assert ended["endless"].response.incomplete_details.cancelled
    assert ended["endless"].response.usage.output_tokens > 0
    for lane, question in questions.items():
        alone = client.responses.create(input=question, max_output_tokens=12, **GREEDY)
        deltas = [e.delta for e in events if e.stream_id == lane and e.type.endswith("text.delta")]
        assert "".join(deltas) == ended[lane].response.output_text == alone.output_text
        check_timings(ended[lane].response.timings)
    server.wait_for_idle()


def test_websocket_warms_the_cache_and_continues_without_storing(client):
    context = [{"role": "system", "content": "The parrot is called Basil. " * 12}]
    question = [{"role": "user", "content": "What is the parrot called?"}]
    ask = GREEDY | {"store": False, "max_output_tokens": 12}
    with client.responses.connect() as connection:
        connection.response.create(input=context, generate=False, **ask)
        warm = receive_response(connection)
        connection.response.create(input=question, previous_response_id=warm.id, **ask)
        answer = receive_response(connection)
    assert (warm.status, warm.output, warm.usage.output_tokens) == ("completed", [], 0)
    assert answer.usage.input_tokens_details.cached_tokens > warm.usage.input_tokens / 2
    assert (
        answer.output_text == client.responses.create(input=context + question, **ask).output_text
    )
