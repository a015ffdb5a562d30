"""Structured output and tool calls from the real model, mostly through the official client."""

import json
import re
from typing import Literal

import openai
import pytest
from pydantic import BaseModel, Field
from routes import PATHS, ROUTES, body_for, plain, streamed

GREEDY = {"model": "test/smol", "temperature": 0}
QUESTION = "Describe Ada, who is 36 and lives in London, England."
WEATHER = [{"role": "user", "content": "What is the weather in Paris?"}]
FORECAST = "It is 18 degrees and sunny in Paris."


class Address(BaseModel):
    city: str = Field(max_length=20)
    country: Literal["England", "France"]


class Person(BaseModel):
    name: str = Field(max_length=20)
    age: int = Field(ge=0, le=120)
    homes: list[Address] = Field(min_length=1, max_length=2)


class Weather(BaseModel):
    """Get the weather in a city."""

    city: str = Field(max_length=20)
    unit: Literal["celsius", "fahrenheit"]


def strict_json(text):
    def refuse(name):
        raise ValueError(name)

    return json.loads(text, parse_constant=refuse)


def bias(server, *texts, by=100):
    return {str(token): by for text in texts for token in server.tokenize(text)}


def test_chat_parses_nested_models(client):
    ask = GREEDY | {"messages": [{"role": "user", "content": QUESTION}], "max_tokens": 200}
    person = client.chat.completions.parse(response_format=Person, **ask).choices[0].message.parsed
    assert person.name.startswith("Ada")
    assert isinstance(person.homes[0], Address)
    with client.chat.completions.stream(response_format=Person, **ask) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == person
    with pytest.raises(openai.LengthFinishReasonError):
        client.chat.completions.parse(response_format=Person, **ask | {"max_tokens": 5})


def test_responses_parse_nested_models(client):
    ask = GREEDY | {"input": QUESTION, "text_format": Person, "max_output_tokens": 200}
    response = client.responses.parse(**ask)
    assert response.output_parsed.name.startswith("Ada")
    assert response.text.format.name == "Person"
    with client.responses.stream(**ask) as stream:
        assert stream.get_final_response().output_parsed == response.output_parsed


def test_a_tool_loop_on_chat(client):
    ask = GREEDY | {"tools": [openai.pydantic_function_tool(Weather)], "max_tokens": 200}
    required = ask | {"messages": WEATHER, "tool_choice": "required"}
    (choice,) = client.chat.completions.parse(**required).choices
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    call = choice.message.tool_calls[0]
    assert (call.function.name, call.function.parsed_arguments.city) == ("Weather", "Paris")
    with client.chat.completions.stream(**required) as stream:
        again = stream.get_final_completion().choices[0].message.tool_calls[0]
    assert again.function.parsed_arguments == call.function.parsed_arguments

    result = {"role": "tool", "tool_call_id": call.id, "content": FORECAST}
    messages = [*WEATHER, choice.message, result]
    (second,) = client.chat.completions.parse(**required | {"messages": messages}).choices
    assert isinstance(second.message.tool_calls[0].function.parsed_arguments, Weather)
    ask |= {"messages": messages, "tool_choice": "none", "max_tokens": 30}
    assert "sunny" in client.chat.completions.create(**ask).choices[0].message.content


def test_a_tool_loop_on_responses(client):
    ask = GREEDY | {"tools": [openai.pydantic_function_tool(Weather)], "max_output_tokens": 200}
    with client.responses.stream(input=WEATHER, tool_choice="required", **ask) as stream:
        first = stream.get_final_response()
    call = first.output[0]
    assert (call.name, call.parsed_arguments.city) == ("Weather", "Paris")

    result = [{"type": "function_call_output", "call_id": call.call_id, "output": FORECAST}]
    ask |= {"input": result, "previous_response_id": first.id}
    second = client.responses.parse(tool_choice="required", **ask)
    assert isinstance(second.output[0].parsed_arguments, Weather)
    assert second.usage.input_tokens_details.cached_tokens > first.usage.input_tokens - 16
    ask |= {"tool_choice": "none", "max_output_tokens": 30}
    assert "sunny" in client.responses.parse(**ask).output_text


@pytest.mark.parametrize("route", ROUTES)
def test_regex_choice_and_grammar(server, route):
    def ask(**fields):
        output = streamed(server, route, "Hi", max_tokens=40, seed=1, **fields)
        assert output.finish == "stop"
        return output.text

    assert re.fullmatch(r"[A-C]{2}-\d{3}", ask(guided_regex=r"[A-C]{2}-[0-9]{3}"))
    assert ask(structured_outputs={"choice": ["鬱 🦜", " ฬ"]}) in ("鬱 🦜", " ฬ")
    grammar = 'root ::= "(" digit ("+" digit)? ")"\ndigit ::= [0-9]'
    assert re.fullmatch(r"\(\d(\+\d)?\)", ask(structured_outputs={"grammar": grammar}))
    assert ask(guided_json='{"const": {"a": [1, null]}}') == '{"a": [1, null]}'


def test_json_object_is_an_object(server):
    fields = {"response_format": {"type": "json_object"}, "logit_bias": bias(server, "}", by=15)}
    output = plain(server, "chat", "Count to three.", max_tokens=100, temperature=0, **fields)
    assert isinstance(strict_json(output.text), dict)


def test_flexible_whitespace_is_bounded(server):
    """Pitfall 26."""
    schema = {"type": "array", "items": {"type": "boolean"}, "minItems": 1, "maxItems": 1}
    fields = {"structured_outputs": {"json": schema, "whitespace": "flexible"}}
    fields |= {"logit_bias": bias(server, " ", "\n"), "temperature": 0}
    output = plain(server, "chat", "Hi", max_tokens=400, **fields)
    assert output.finish == "stop"
    assert strict_json(output.text) in ([True], [False])
    assert re.search(r"\[\s", output.text)
    assert output.text.endswith("]")


def test_escapes_are_strict_and_count_as_one_character(server):
    """Pitfall 27."""
    fields = {"logit_bias": bias(server, "\\", "\t"), "seed": 2}
    schema = {"type": "string", "minLength": 5, "maxLength": 5}
    output = plain(server, "chat", "Hi", max_tokens=60, guided_json=schema, **fields)
    assert "\\" in output.text
    assert len(strict_json(output.text)) == 5
    endless = {"type": "string", "minLength": 1}
    output = plain(server, "chat", "Hi", max_tokens=12, guided_json=endless, **fields)
    assert "\\" in output.text
    assert re.fullmatch(r'"([^"\\\x00-\x1f]|\\["\\/bfnrt])*["\\]?', output.text)


def test_keywords_are_enforced_when_nested(server):
    """Pitfall 28. The tests of the masks cover every keyword."""
    members = {
        "code": {"type": "string", "pattern": "^[a-c]{2}$"},
        "step": {"type": "integer", "minimum": 11, "maximum": 30, "multipleOf": 7},
        "tags": {"type": "array", "items": {"enum": ["x", "y"]}, "minItems": 2, "maxItems": 2},
    }
    closed = {"type": "object", "required": list(members), "additionalProperties": False}
    schema = {"type": "array", "items": closed | {"properties": members}}
    fields = {"guided_json": schema | {"minItems": 1, "maxItems": 1}, "temperature": 2}
    for seed in range(2):
        (item,) = strict_json(plain(server, "chat", "Hi", max_tokens=150, seed=seed, **fields).text)
        assert re.fullmatch("[a-c]{2}", item["code"])
        assert item["step"] in (14, 21, 28)
        assert len(item["tags"]) == 2 and set(item["tags"]) <= {"x", "y"}


@pytest.mark.parametrize("route", ["chat", "completions", "responses"])
def test_a_refusal_names_the_field_the_keyword_and_its_path(scripted, route):
    """Pitfall 28."""
    schema = {"properties": {"twice": {"type": "string", "pattern": r"(a+)\1"}}}
    answer_format = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    body = body_for(route, "Hi", response_format=answer_format, stream=True)
    error = scripted.post(PATHS[route], **body).error(400)
    assert error["param"] == "response_format.json_schema.schema"
    assert "pattern" in error["message"]
    assert "/properties/twice" in error["message"]
