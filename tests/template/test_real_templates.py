"""Compares Troupe with transformers on the real chat templates that the peer's source holds."""

import ast
import fnmatch
import json
import os
import re
import subprocess
from datetime import date
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
PEER = Path(os.environ.get("TROUPE_PEER_DIR", "~/.cache/troupe-peer")).expanduser()
BUILD = Path(os.environ.get("TROUPE_BUILD_DIR", HERE.parents[1] / "build"))
PYTHON = PEER / "torch/bin/python"


def read_templates():
    files = sorted(PEER.glob("llama/models/templates/*.jinja"))
    templates = {path.stem: path.read_text(encoding="utf-8") for path in files}
    # Older families' templates, such as ChatGLM3's, are there only as strings in a test.
    entry = r'\.name= \*/ "(.*)",\n(?: *//.*\n)* */\* \.template_str= \*/ (?:U8C\()?(".*")'
    for path in PEER.glob("llama/tests/test-chat-template.cpp"):
        for name, literal in re.findall(entry, path.read_text(encoding="utf-8")):
            templates[name] = ast.literal_eval(literal)
    return templates


TEMPLATES = read_templates()
CONVERSATIONS = json.loads((HERE / "data/conversations.json").read_bytes())

# Any other template may be refused instead, if the message names the construct.
MUST_MATCH = [
    "Qwen-Qwen2.5-7B-Instruct",
    "Qwen-Qwen3-0.6B",
    "Qwen-QwQ-32B",
    "meta-llama-Llama-3.*",
    "NousResearch-Hermes-*",
    "mistralai-Mistral-Nemo-Instruct-2407",
    "microsoft-Phi-3.5-mini-instruct",
    "google-gemma-2-2b-it",
    "GLM-4.6",
    "HuggingFaceTB-SmolLM3-3B",
    "deepseek-ai-DeepSeek-R1-Distill-*",
    "ChatGLM3",
    "ChatGLM4",
    "Llama-3",
    "Phi-3-mini",
    "mistralai/Mistral-7B-Instruct-v0.2*",
    "Mistral-Large-Instruct-2407*",
]

pytestmark = pytest.mark.skipif(
    not TEMPLATES or not PYTHON.exists(),
    reason=f"needs the peer's templates and its transformers in {PEER} (TROUPE_PEER_DIR)",
)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Troupe's and transformers' result, by template and conversation."""
    keys = [(template, conversation) for template in TEMPLATES for conversation in CONVERSATIONS]
    cases = tmp_path_factory.mktemp("templates") / "cases.json"
    cases.write_text(json.dumps([CONVERSATIONS[c] | {"template": TEMPLATES[t]} for t, c in keys]))

    def run(*command):
        return json.loads(subprocess.check_output([*command, cases], timeout=600))

    while True:  # Some templates print the date, so both must run on the same day.
        today = date.today()
        ours = run(BUILD / "tests/template/render-prompts")
        theirs = run(PYTHON, HERE / "reference.py")
        if today == date.today():
            return dict(zip(keys, zip(ours, theirs, strict=True), strict=True))


@pytest.mark.parametrize("template", TEMPLATES)
def test_renders_as_transformers_does(results, template):
    must_match = any(fnmatch.fnmatch(template, pattern) for pattern in MUST_MATCH)
    for conversation in CONVERSATIONS:
        ours, theirs = results[template, conversation]
        if "error" in theirs:
            assert "error" in ours, f"{conversation}: transformers says {theirs['error']}"
        elif must_match or not re.search(r"line \d+: .* is not supported", ours.get("error", "")):
            assert ours == theirs, conversation


@pytest.mark.parametrize("pattern", MUST_MATCH)
def test_required_templates_are_there_and_render(results, pattern):
    names = fnmatch.filter(TEMPLATES, pattern)
    assert names
    for name in names:
        assert any("text" in results[name, conversation][0] for conversation in CONVERSATIONS)
