"""`troupe grammar check` takes a model's tokenizer from the hub, and no weights."""

import subprocess

from mock_hub import MODEL
from puller import NEEDED, ROOT, TROUPE, contents, without

VOCABULARY = {"tokenizer.json": (ROOT / "tests/tokenizer/small_tokenizer.json").read_bytes()}


def check(troupe):
    command = [TROUPE, "grammar", "check", MODEL, "-"]
    options = {"env": troupe.env, "cwd": troupe.home, "capture_output": True, "text": True}
    return subprocess.run(command, input="{}", timeout=60, **options)


def test_only_the_tokenizer_is_downloaded_and_only_once(troupe, hub):
    hub.publish(NEEDED | VOCABULARY)
    assert check(troupe).returncode == 0
    assert [seen.file for seen in hub.downloads()] == ["tokenizer.json"]
    hub.seen.clear()
    assert check(troupe).returncode == 0
    assert hub.seen == []
    assert contents(troupe.pull("--if-missing")) == NEEDED | VOCABULARY


def test_a_repository_may_hold_nothing_else(troupe, hub):
    hub.publish(VOCABULARY)
    assert "1 passed" in check(troupe).stderr


def test_a_repository_without_a_tokenizer_is_named(troupe, hub):
    hub.publish(without(NEEDED, "tokenizer.json"))
    done = check(troupe)
    assert done.returncode == 1
    assert f"{MODEL} has no tokenizer.json" in done.stderr
