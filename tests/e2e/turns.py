"""An assistant's turn with reasoning and calls, read alike from every route that has them."""

from dataclasses import dataclass, field

from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter
from routes import PATHS, body_for, stream_payloads

WAYS = ["chat", "chat stream", "responses", "responses stream", "websocket stream"]
EVENT = TypeAdapter(ResponseStreamEvent)


@dataclass
class Turn:
    content: str = ""
    calls: list = field(default_factory=list)  # Of (name, arguments).
    reasoning: str = ""
    finish: str = "stop"


def tool(name, parameters=None):
    return {"name": name} | ({} if parameters is None else {"parameters": parameters})


def layout(route, kind, members):
    """Chat nests the members of a tool or a choice under its type."""
    return {"type": kind} | ({kind: members} if route == "chat" else members)


def route_fields(route, script, tools=(), named=None, allowed=None, **fields):
    """The script goes first, since the scripted back end reads only the start of a prompt."""
    messages = [{"role": "system", "content": script}, {"role": "user", "content": "Go"}]
    own = {"messages" if route == "chat" else "input": messages}
    own["tools"] = [layout(route, "function", function) for function in tools]
    if named:
        own["tool_choice"] = layout(route, "function", {"name": named})
    if allowed:
        mode, *names = allowed
        some = [layout(route, "function", {"name": name}) for name in names]
        own["tool_choice"] = layout(route, "allowed_tools", {"mode": mode, "tools": some})
    return own | fields


def join_messages(choices):
    turn, ids = Turn(finish=choices[-1]["finish_reason"]), []
    for choice in choices:
        message = choice.get("delta") or choice["message"]
        turn.content += message.get("content") or ""
        turn.reasoning += message.get("reasoning", "")
        assert message.get("reasoning") == message.get("reasoning_content")
        for call in message.get("tool_calls", []):
            if "id" in call:
                assert call["id"] not in ids
                ids.append(call["id"])
                turn.calls.append((call["function"]["name"], ""))
            assert ("name" in call["function"]) == ("id" in call)
            assert call.get("index", len(ids) - 1) == len(ids) - 1
            name, arguments = turn.calls[-1]
            turn.calls[-1] = (name, arguments + call["function"]["arguments"])
    return turn


def text_of_item(item):
    return item["arguments"] if item["type"] == "function_call" else item["content"][0]["text"]


def read_items(response):
    Response.model_validate(response, strict=True)
    items = response["output"]
    calls = [item for item in items if item["type"] == "function_call"]
    assert len({call["call_id"] for call in calls}) == len(calls)
    finish = "tool_calls" if calls and calls[-1]["status"] == "completed" else "stop"
    return Turn(
        content="".join(text_of_item(item) for item in items if item["type"] == "message"),
        calls=[(call["name"], call["arguments"]) for call in calls],
        reasoning="".join(text_of_item(item) for item in items if item["type"] == "reasoning"),
        finish="length" if response["status"] == "incomplete" else finish,
    )


def join_events(events):
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    for event in events:
        EVENT.validate_python(event, strict=True)
    places = [event["output_index"] for event in events[2:-1]]
    assert places == sorted(places), "an item is done before the next is added"
    response = events[-1]["response"]
    for index, item in enumerate(response["output"]):
        added, *middle, done = (event for event in events if event.get("output_index") == index)
        assert (added["type"], added["item"]["id"]) == ("response.output_item.added", item["id"])
        assert (done["type"], done["item"]) == ("response.output_item.done", item)
        assert {event["item_id"] for event in middle} == {item["id"]}
        assert "".join(event.get("delta", "") for event in middle) == text_of_item(item)
    return read_items(response)


def take_turn(server, way, script, **fields):
    route, _, stream = way.partition(" ")
    fields = route_fields(route, script, **fields)
    if not stream:
        reply = server.post(PATHS[route], **body_for(route, "", **fields)).ok()
        if route != "chat":
            return read_items(reply)
        ChatCompletion.model_validate(reply, strict=True)
        return join_messages(reply["choices"])
    payloads = stream_payloads(server, route, "", **fields)
    if route != "chat":
        return join_events(payloads)
    for chunk in payloads:
        ChatCompletionChunk.model_validate(chunk, strict=True)
    return join_messages([choice for chunk in payloads for choice in chunk["choices"]])
