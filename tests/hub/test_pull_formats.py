"""Which files `troupe pull` takes from repositories with GGUF, PyTorch or SentencePiece files."""

import json
import subprocess
from pathlib import Path

import huggingface_hub as hf
import pytest
import synthetic
from mock_hub import MODEL
from puller import NEEDED, TROUPE, WEIGHTS, contents, without

SPLIT = [f"Q8_0/Tiny-Q8_0-0000{n}-of-00002.gguf" for n in (1, 2)]
QUANTS = ["Q4_0", "Q4_0_4_4", "Q4_K_M", "Q4_K", "IQ4_XS", "bf16", "f16"]
NAMES = [*(f"Tiny-{quant}.gguf" for quant in QUANTS), *SPLIT, "mmproj-Tiny-f16.gguf"]


def repository(*names):
    return {name: b"GGUF " + name.encode() for name in names} | {"README.md": b"# Tiny"}


def fetched(hub):
    return [seen.file for seen in hub.downloads()]


@pytest.mark.parametrize(
    ("tag", "file"),
    [
        (":Q4_K_M", "Tiny-Q4_K_M.gguf"),
        (":q4_k", "Tiny-Q4_K.gguf"),
        (":Q4_0", "Tiny-Q4_0.gguf"),
        (":F16", "Tiny-f16.gguf"),
        (":Tiny-IQ4_XS.gguf", "Tiny-IQ4_XS.gguf"),
        ("", "Tiny-Q4_K_M.gguf"),
    ],
)
def test_a_tag_picks_one_file_and_finds_it_in_the_cache(troupe, hub, tag, file):
    hub.publish(repository(*NAMES))
    path = troupe.pull(model=MODEL + tag)
    assert (path.name, path.read_bytes(), fetched(hub)) == (file, hub.files[file], [file])
    hub.seen.clear()
    assert troupe.pull("--if-missing", model=MODEL + tag) == path
    troupe.env["HF_HUB_OFFLINE"] = "1"
    assert troupe.pull(model=MODEL + tag) == path
    assert f"{MODEL}:Q8_0 is neither" in troupe.error(model=f"{MODEL}:Q8_0")
    assert hub.seen == []


def test_all_parts_come_from_a_subfolder(troupe, hub):
    hub.publish(repository(*NAMES))
    first = troupe.pull(model=f"{MODEL}:Q8_0")
    assert contents(first.parent) == {Path(name).name: hub.files[name] for name in SPLIT}
    assert first == Path(hf.try_to_load_from_cache(MODEL, SPLIT[0], cache_dir=troupe.cache))
    assert hf.scan_cache_dir(troupe.cache).warnings == []

    second = first.with_name(Path(SPLIT[1]).name)
    second.resolve().unlink()
    hub.seen.clear()
    assert troupe.pull("--if-missing", model=f"{MODEL}:Q8_0") == first
    assert fetched(hub) == [second.name]


def test_finds_a_gguf_that_huggingface_hub_fetched(troupe, hub):
    hub.publish(repository(*NAMES))
    options = {"cache_dir": troupe.cache, "endpoint": hub.url, "token": False}
    path = hf.hf_hub_download(MODEL, "Tiny-Q4_0.gguf", **options)
    troupe.env["HF_HUB_OFFLINE"] = "1"
    assert troupe.pull(model=f"{MODEL}:Q4_0") == troupe.pull() == Path(path)


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["weights.gguf", "mmproj.gguf"], "weights.gguf"),
        (["a.Q2_K.gguf", "a.Q8_0.gguf", "a.f16.gguf"], "a.Q8_0.gguf"),
        (["a-q8_0.gguf", "a-q8_0-00001-of-00002.gguf"], "a-q8_0.gguf"),
    ],
)
def test_the_default_without_q4_k_m(troupe, hub, names, chosen):
    hub.publish(repository(*names))
    assert troupe.pull().name == chosen
    assert troupe.pull("--if-missing").name == chosen
    assert fetched(hub) == [chosen]


def test_the_default_does_not_depend_on_the_cache(troupe, hub):
    hub.publish(repository(*NAMES))
    troupe.pull(model=f"{MODEL}:Q4_0")
    assert troupe.pull("--if-missing").name == "Tiny-Q4_K_M.gguf"
    hub.publish(NEEDED | repository(*NAMES))
    troupe.pull(model=f"{MODEL}:Q4_K_M")
    assert (troupe.pull("--if-missing") / WEIGHTS).exists()


@pytest.mark.parametrize(
    ("names", "tag", "expected"),
    [
        (["a-Q4_0.gguf", *SPLIT], ":Q5_K_M", f"as {MODEL}:TAG, where TAG is one of Q8_0, Q4_0"),
        (["a-Q4_K_M.gguf", "b-Q4_K_M.gguf"], "", "one of a-Q4_K_M, b-Q4_K_M"),
        (["a-Q4_K_M.gguf", "b-Q4_K_M.gguf"], ":Q4_K_M", "one of a-Q4_K_M, b-Q4_K_M"),
        (SPLIT[:1], ":Q8_0", f"lacks {SPLIT[1]}"),
        (["../a-Q8_0.gguf", "/b-Q8_0.gguf"], ":Q8_0", "has no GGUF files; leave out ':Q8_0'"),
    ],
)
def test_a_tag_that_picks_nothing_costs_no_download(troupe, hub, names, tag, expected):
    hub.publish(repository(*names))
    assert expected in troupe.error(model=MODEL + tag)
    assert hub.downloads() == []


def test_a_local_file_is_named_as_it_is(troupe, hub):
    (troupe.home / "tiny:latest").write_bytes(b"GGUF")
    assert troupe.pull(model="tiny:latest") == Path("tiny:latest")
    assert hub.seen == []


def test_pytorch_and_sentencepiece_files_come_only_when_needed(troupe, hub):
    shards = {f"pytorch_model-0000{n}-of-00002.bin": bytes([n]) for n in (1, 2)}
    index = json.dumps({"weight_map": dict(zip("ab", shards, strict=True))}).encode()
    older = shards | {
        "pytorch_model.bin.index.json": index,
        "tokenizer.model": b"pieces",
        "added_tokens.json": b"{}",
    }
    hub.publish(NEEDED | older)
    assert contents(troupe.pull()) == NEEDED

    needed = without(NEEDED, WEIGHTS, "tokenizer.json") | older
    hub.publish(needed | {"training_args.bin": b"pickle", "modeling.py": b"", "a-Q8_0.gguf": b""})
    folder = troupe.pull()
    assert contents(folder) == needed
    hub.seen.clear()
    assert troupe.pull("--if-missing") == folder
    assert hub.seen == []


def test_additional_chat_templates_come_too(troupe, hub):
    hub.publish(NEEDED | {"additional_chat_templates/tool_use.jinja": b"{{ tools }}"})
    assert contents(troupe.pull() / "additional_chat_templates") == {
        "tool_use.jinja": b"{{ tools }}"
    }


def test_a_vocabulary_brings_its_merges(troupe, hub):
    needed = without(NEEDED, "tokenizer.json") | {"vocab.json": b"{}", "merges.txt": b"a b"}
    hub.publish(needed)
    assert contents(troupe.pull()) == needed


def test_checking_a_grammar_fetches_only_the_tokenizer(troupe, hub, tmp_path):
    synthetic.write_settings(tmp_path, synthetic.Shape(1, 8, 8, 1, 1, 300))
    hub.publish(NEEDED | {"tokenizer.json": (tmp_path / "tokenizer.json").read_bytes()})
    for _ in range(2):
        command = [TROUPE, "grammar", "check", MODEL, "-"]
        subprocess.run(command, env=troupe.env, input=b'{"type": "null"}', check=True, timeout=60)
    assert fetched(hub) == ["tokenizer.json"]
