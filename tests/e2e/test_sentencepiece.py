"""The space that SentencePiece puts before a text, on every route."""

import base64
import json

import pytest
from harness import ROOT, Server
from routes import ROUTES, plain, streamed

BOS = 1
RECORDED = json.loads((ROOT / "tests/tokenizer/recorded_files.json").read_bytes())
TEMPLATE = "{{ bos_token }}{% for message in messages %}{{ message.content }}{% endfor %}"


def write_model(folder, **config):
    (folder / "tokenizer.model").write_bytes(base64.b64decode(RECORDED["blobs"]["llama"]))
    config |= {"bos_token": "<s>", "eos_token": "</s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="module")
def pieces(tmp_path_factory):
    """Its scripted replies start with a space, since they are encoded as whole texts."""
    folder = write_model(tmp_path_factory.mktemp("pieces"), chat_template=TEMPLATE)
    with Server.scripted(folder) as running:
        yield running


@pytest.mark.parametrize("route", ROUTES)
def test_only_a_completion_keeps_its_first_space(pieces, route):
    expected = " 你好 world" if route == "completions" else "你好 world"
    assert streamed(pieces, route, "say[你好 world]").text == expected


def test_a_continued_message_keeps_its_first_space(pieces):
    messages = [{"role": "assistant", "content": "say[more]"}]
    flags = {"continue_final_message": True, "add_generation_prompt": False}
    reply = pieces.post("/v1/chat/completions", messages=messages, **flags).ok()
    assert reply["choices"][0]["message"]["content"] == " more"


@pytest.mark.parametrize("text", ["the boats, 你好", " the boats", "  x "])
def test_a_constrained_reply_is_exactly_its_tokens(pieces, text):
    output = plain(pieces, "chat", "hi", structured_outputs={"choice": [text]})
    assert (output.text, output.finish) == (text, "stop")


@pytest.mark.parametrize("text", ["the boats", " the", "你好，世界\n", "a</s> b</s>c"])
def test_detokenize_undoes_tokenize(pieces, text):
    tokens = pieces.post("/tokenize", prompt=text, add_special_tokens=False).ok()["tokens"]
    assert pieces.post("/detokenize", tokens=tokens).ok()["prompt"] == text


def test_one_bos(pieces):
    chat = pieces.post("/tokenize", messages=[{"role": "user", "content": "Hi"}]).ok()["tokens"]
    assert chat == pieces.post("/tokenize", prompt="Hi").ok()["tokens"]
    assert (chat[0], chat.count(BOS)) == (BOS, 1)


def test_echo_offsets_leave_out_the_added_space(pieces):
    ask = {"prompt": "the the", "echo": True, "logprobs": 0, "max_tokens": 0}
    logprobs = pieces.post("/v1/completions", **ask).ok()["choices"][0]["logprobs"]
    assert logprobs["tokens"] == ["<s>", " the", " the"]
    assert logprobs["text_offset"] == [0, 0, 3]


def test_a_base_model_says_so_on_the_chat_route(tmp_path):
    with Server.scripted(write_model(tmp_path)) as base:
        reply = base.post("/v1/chat/completions", messages=[{"role": "user", "content": "Hi"}])
        assert "no chat template" in reply.error(400)["message"]
        assert plain(base, "completions", "say[fine]").text == " fine"
