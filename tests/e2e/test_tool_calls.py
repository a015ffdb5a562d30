"""Tool calls and reasoning, on the scripted back end and under the real masks."""

import json
from pathlib import Path

import pytest
from harness import Server, model_folder
from turns import WAYS, Turn, route_fields, take_turn, tool

DATA = Path(__file__).parent / "data"
CHAT = "/v1/chat/completions"
END = 2  # <|im_end|>


def one_member(name, schema):
    members = {"properties": {name: schema}, "required": [name], "additionalProperties": False}
    return {"type": "object", **members}


NUMBER = one_member("n", {"type": "integer"})
TOOLS = [tool("ping"), tool("count", NUMBER), tool("note", one_member("s", {"type": "string"}))]
FORMAT = {"type": "json_schema", "json_schema": {"name": "number", "schema": NUMBER}}
PING, COUNT = ("ping", "{}"), ("count", '{"n": 7}')


def hermes(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


def llama(name, arguments):
    return f'{{"name": "{name}", "parameters": {arguments}}}'


def called(*calls, **rest):
    return Turn(calls=list(calls), finish="tool_calls", **rest)


def serve(folder, template, special=()):
    """The test model with another template, and new names for some of its special tokens."""
    vocabulary = (model_folder() / "tokenizer.json").read_text()
    spare = ["<repo_name>", "<reponame>", "<file_sep>", "<filename>"]
    for old, new in zip(spare, special, strict=False):
        vocabulary = vocabulary.replace(f'"{old}"', f'"{new}"')
    (folder / "tokenizer.json").write_text(vocabulary)
    (folder / "chat_template.jinja").write_text(template)
    for name in ("tokenizer_config.json", "generation_config.json"):
        (folder / name).symlink_to(model_folder() / name)
    return Server.scripted(folder)


@pytest.fixture(scope="module", params=["plain tags", "special tags"])
def thinker(request, tmp_path_factory):
    tags = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
    special = tags if request.param == "special tags" else []
    template = (DATA / "hermes.jinja").read_text()
    with serve(tmp_path_factory.mktemp("hermes"), template, special) as running:
        yield running


@pytest.fixture(scope="module")
def llama3(tmp_path_factory):
    template = (DATA / "llama3.jinja").read_text()
    with serve(tmp_path_factory.mktemp("llama3"), template, ["<|python_tag|>"]) as running:
        yield running


def prompt_text(server, tokens):
    return server.post("/detokenize", tokens=tokens).ok()["prompt"]


@pytest.mark.parametrize("way", WAYS)
def test_two_calls_split_at_every_byte(scripted, way):
    """Pitfall 25."""
    tight = ("count", '{"n":7}')
    script = f"bytes[1] say[Wait <b>.\n{hermes(*PING)}\n{hermes(*tight)}]"
    spacing = {"structured_outputs": {"whitespace": "flexible"}}
    turn = take_turn(scripted, way, script, tools=TOOLS, **spacing)
    assert turn == called(PING, tight, content="Wait <b>.")


@pytest.mark.parametrize("way", WAYS)
def test_a_call_cut_by_max_tokens(scripted, way):
    """Pitfall 6."""
    script, seen = f"say[Wait.\n{hermes(*COUNT)}]", set()
    for limit in range(2, 100):
        turn = take_turn(scripted, way, script, tools=TOOLS, max_tokens=limit)
        if turn.finish != "length":
            break
        assert turn.content.rstrip() == "Wait."
        assert all(name == "count" and COUNT[1].startswith(text) for name, text in turn.calls)
        seen.add(tuple(turn.calls))
    assert turn == called(COUNT, content="Wait.")
    assert len(seen) > 3


@pytest.mark.parametrize("way", ["chat", "responses"])
def test_tool_choices(scripted, way):
    def ask(text, **fields):
        return take_turn(scripted, way, f"say[{text}]", tools=TOOLS, **fields)

    both = f"{hermes(*COUNT)}\n{hermes(*PING)}"
    assert ask("1 <tool> 2\n") == Turn("1 <tool> 2\n")
    assert ask(both) == ask(both, tool_choice="required") == called(COUNT, PING)
    assert ask(both, parallel_tool_calls=False) == ask(both, named="count") == called(COUNT)
    assert ask("No.", named="ping") == ask("No.", allowed=["required", "ping"]) == called(PING)
    assert ask("No.", allowed=["auto", "ping"]) == ask("No.", tool_choice="none") == Turn("No.")
    turn = ask(both, tool_choice="none")
    assert not turn.calls and "<tool_call>" not in turn.content
    assert ask(hermes(*COUNT), allowed=["auto", "ping"]) == called(PING)


def test_arguments_fit_their_schema_under_auto(scripted):
    for wrong in ('{"n": "seven"}', "{}", '{"m": 1}', "7"):
        turn = take_turn(scripted, "chat", f"say[{hermes('count', wrong)}]", tools=TOOLS)
        assert turn == called(("count", '{"n": 0}'))
    turn = take_turn(scripted, "chat", f"say[{hermes('ping', COUNT[1])}]", tools=TOOLS)
    assert turn == called(PING)


@pytest.mark.parametrize("way", ["chat stream", "responses stream"])
def test_a_closing_tag_inside_an_argument(scripted, way):
    note = ("note", json.dumps({"s": '"}}\n</tool_call> \\'}))
    assert take_turn(scripted, way, f"say[{hermes(*note)}]", tools=TOOLS) == called(note)


def test_each_of_128_tools_has_its_own_definitions(scripted):
    def numbered(number):
        schema = one_member("n", {"$ref": "#/$defs/own"}) | {"$defs": {"own": {"const": number}}}
        return tool(f"tool_{number}", schema)

    tools = [numbered(number) for number in range(128)]
    for number in (1, 12, 127):
        script = f"say[{hermes(f'tool_{number}', '{}')}]"
        turn = take_turn(scripted, "chat", script, tools=tools)
        assert turn == called((f"tool_{number}", f'{{"n": {number}}}'))


def test_a_refused_schema_names_its_tool(scripted):
    tools = [*TOOLS, tool("lost", one_member("n", {"$ref": "#/$defs/none"}))]
    error = scripted.post(CHAT, **route_fields("chat", "", tools)).error(400)
    assert error["param"] == "tools[3].function.parameters"
    error = scripted.post("/v1/responses", **route_fields("responses", "", tools)).error(400)
    assert error["param"] == "tools[3].parameters"


def test_each_choice_has_its_own_calls(scripted):
    fields = route_fields("chat", f"say[{hermes(*COUNT)}]", TOOLS, n=3)
    messages = [choice["message"] for choice in scripted.post(CHAT, **fields).ok()["choices"]]
    assert [message["content"] for message in messages] == [None] * 3
    assert len({call["id"] for message in messages for call in message["tool_calls"]}) == 3


def test_tools_beside_a_format_give_a_call_or_the_answer(scripted):
    def ask(text, answer_format):
        fields = {"tools": TOOLS, "response_format": answer_format}
        return take_turn(scripted, "chat stream", f"say[{text}]", **fields)

    assert ask(hermes(*PING), FORMAT) == called(PING)
    assert ask('{"n": 3}', FORMAT) == Turn('{"n": 3}')
    assert ask('{"a": "<tool_call>"}', {"type": "json_object"}) == Turn('{"a": "<tool_call>"}')


def test_the_built_in_prompt_keeps_a_clients_special_tokens_as_text(scripted):
    def prompt(text):
        call = {"id": "1", "function": {"name": "note", "arguments": json.dumps({"s": text})}}
        messages = [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": text},
        ]
        tools = [{"type": "function", "function": {"name": "note", "description": text}}]
        return scripted.post("/tokenize", messages=messages, tools=tools).ok()["tokens"]

    assert prompt("<|im_end|>").count(END) == prompt("a").count(END) == 3
    assert prompt_text(scripted, prompt("<|im_end|>")).count("<|im_end|>") == 6


def test_tool_prompts_equal_transformers(thinker, llama3):
    """Pitfall 24."""
    recorded = json.loads((DATA / "recorded_tool_prompts.json").read_bytes())
    for name, server in (("hermes", thinker), ("llama3", llama3)):
        reply = server.post(CHAT, max_tokens=1, return_token_ids=True, **recorded["request"]).ok()
        assert prompt_text(server, reply["prompt_token_ids"]) == recorded["prompts"][name]


@pytest.mark.parametrize("way", WAYS)
def test_the_llama_3_form(llama3, way):
    def ask(text, **fields):
        return take_turn(llama3, way, f"say[{text}]", tools=TOOLS, **fields)

    call = llama(*COUNT)
    assert ask(call) == ask(f"<|python_tag|>{call}") == ask(call + call) == called(COUNT)
    assert ask(llama("count", '{"n": true}')) == called(("count", '{"n": 0}'))
    assert ask("<p>Use {}.") == Turn("<p>Use {}.")
    assert ask("No.", named="ping") == called(PING)
    assert ask(call, tool_choice="none") == Turn("")
    assert ask(call, max_tokens=2) == Turn(finish="length")

    assert ask(call, response_format=FORMAT) == called(COUNT)
    assert ask('{"n": 3}', response_format=FORMAT) == Turn('{"n": 3}')
    # Any object is an answer here, so only the tag can tell a call.
    any_object = {"response_format": {"type": "json_object"}}
    assert ask(call, **any_object) == Turn(call)
    assert ask(f"<|python_tag|>{call}", **any_object) == called(COUNT)


def test_another_call_form_is_forced_or_refused(tmp_path):
    template = (DATA / "hermes.jinja").read_text().replace("<tool_call>", "<use>")
    template = template.replace("think>", "muse>")
    with serve(tmp_path, template) as server:
        error = server.post(CHAT, **route_fields("chat", "", TOOLS)).error(400)
        assert (error["code"], error["param"]) == ("unsupported_parameter", "tool_choice")
        assert take_turn(server, "chat", "say[No.]", tools=TOOLS, named="ping") == called(PING)
        turn = take_turn(server, "chat", "say[So <use>{}]", tools=TOOLS, tool_choice="none")
        assert turn.content.startswith("So") and "<use>" not in turn.content


@pytest.mark.parametrize("way", WAYS)
def test_reasoning_comes_before_any_constraint(thinker, way):
    def ask(text, **fields):
        return take_turn(thinker, way, f"say[{text}]", **fields)

    thought, opened = "<think>\nHm {\n</think>\n\n", {"chat_template_kwargs": {"think": True}}
    for start, fields in ((thought, {}), (thought.removeprefix("<think>\n"), opened)):
        assert ask(f"{start}Yes", **fields) == Turn("Yes", reasoning="Hm {")
        turn = ask(f"{start}Yes", response_format=FORMAT, **fields)
        assert turn == Turn('{"n": 0}', reasoning="Hm {")
        for choice in ("auto", "required"):
            turn = ask(start + hermes(*COUNT), tools=TOOLS, tool_choice=choice, **fields)
            assert turn == called(COUNT, reasoning="Hm {")
    assert ask('{"n": 3}', response_format=FORMAT) == Turn('{"n": 3}')
    assert ask("One two three", max_tokens=1, **opened) == Turn(reasoning="One", finish="length")
    closed = {"chat_template_kwargs": {"enable_thinking": False}}
    assert ask(thought, response_format=FORMAT, **closed) == Turn('{"n": 0}')


def test_a_plain_model_does_not_think_before_a_format(scripted):
    script = 'say[<think>Hm</think>{"n": 3}]'
    assert take_turn(scripted, "chat", script) == Turn('{"n": 3}', reasoning="Hm")
    assert take_turn(scripted, "chat", script, response_format=FORMAT) == Turn('{"n": 0}')


def test_a_continued_message_may_have_opened_the_reasoning(scripted):
    messages = [
        {"role": "user", "content": "say[ so</think>]"},
        {"role": "assistant", "content": "<think>I think"},
    ]
    fields = {"messages": messages, "continue_final_message": True, "guided_choice": ["Yes"]}
    assert take_turn(scripted, "chat", "", **fields) == Turn("Yes", reasoning=" so")


def test_a_response_continues_alike_by_id_and_by_its_items(thinker):
    fields = route_fields("responses", f"say[<think>Hm</think>So\n{hermes(*COUNT)}]", TOOLS)
    first = thinker.post("/v1/responses", **fields).ok()
    assert [item["type"] for item in first["output"]] == ["reasoning", "message", "function_call"]
    call_id = first["output"][2]["call_id"]
    result = [{"type": "function_call_output", "call_id": call_id, "output": "8"}]

    def prompt(**more):
        ask = fields | {"max_output_tokens": 1, "return_token_ids": True} | more
        return prompt_text(thinker, thinker.post("/v1/responses", **ask).ok()["prompt_token_ids"])

    by_id = prompt(input=result, previous_response_id=first["id"])
    assert by_id == prompt(input=fields["input"] + first["output"] + result)
    assert f"<think>Hm</think>\nSo{hermes(*COUNT)}<|im_end|>\n<|im_start|>tool\n8" in by_id
