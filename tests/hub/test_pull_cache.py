"""What `troupe pull` fetches, and that huggingface_hub and it can share a cache."""

import json
import shutil
from pathlib import Path

import huggingface_hub as hf
import pytest
from mock_hub import MODEL
from puller import NEEDED, WEIGHTS, contents, without

INDEX = "model.safetensors.index.json"


def fill_like_transformers(troupe, hub, names):
    """transformers asks for its files one by one, also for those that do not exist."""
    for name in names:
        try:
            hf.hf_hub_download(MODEL, name, cache_dir=troupe.cache, endpoint=hub.url, token=False)
        except hf.errors.EntryNotFoundError:
            assert name not in hub.files
    hub.seen.clear()


def test_fetches_only_the_needed_files(troupe, hub):
    assert contents(troupe.pull()) == NEEDED
    assert sorted(seen.file for seen in hub.downloads()) == sorted(NEEDED)


def test_fetches_the_shards_that_the_index_names(troupe, hub):
    shards = {f"model-0000{n}-of-00002.safetensors": bytes([n]) * 999 for n in (1, 2)}
    weight_map = dict(zip("abc", [*shards, *shards], strict=False))
    files = without(NEEDED, WEIGHTS) | shards
    files[INDEX] = json.dumps({"weight_map": weight_map}).encode()
    hub.publish(files | {"stray.safetensors": b"stray"})
    folder = troupe.pull()
    assert contents(folder) == files

    (folder / "model-00002-of-00002.safetensors").unlink()
    assert contents(troupe.pull("--if-missing")) == files


def test_all_files_come_from_one_commit(troupe, hub):
    hub.after_listing = lambda: hub.publish(NEEDED | {WEIGHTS: b"newer"})
    assert contents(troupe.pull()) == NEEDED


def test_an_update_fetches_only_what_changed(troupe, hub):
    old = troupe.pull()
    hub.publish(NEEDED | {"config.json": b"{}"})
    hub.seen.clear()
    new = troupe.pull()
    assert (contents(old), contents(new)) == (NEEDED, hub.files)
    assert [seen.file for seen in hub.downloads()] == ["config.json"]
    assert troupe.pull("--if-missing") == new


@pytest.mark.parametrize("absent", [[], ["generation_config.json", "chat_template.jinja"]])
def test_a_whole_model_opens_without_a_request(troupe, hub, absent):
    hub.publish(without(NEEDED, *absent))
    folder = troupe.pull()
    hub.seen.clear()
    assert troupe.pull("--if-missing") == folder
    troupe.env["HF_HUB_OFFLINE"] = "true"
    assert troupe.pull() == folder
    assert hub.seen == []


def test_huggingface_hub_reads_what_troupe_wrote(troupe, hub):
    folder = troupe.pull()
    assert (
        Path(hf.snapshot_download(MODEL, cache_dir=troupe.cache, local_files_only=True)) == folder
    )
    scan = hf.scan_cache_dir(troupe.cache)
    [repository] = scan.repos
    assert (scan.warnings, repository.repo_id, repository.nb_files) == ([], MODEL, len(NEEDED))
    assert repository.refs["main"].commit_hash == hub.commit
    absent = hf.try_to_load_from_cache(MODEL, "special_tokens_map.json", cache_dir=troupe.cache)
    assert absent is hf._CACHED_NO_EXIST

    hub.seen.clear()
    shutil.rmtree(folder)  # So that it must find the blobs by their names.
    hf.snapshot_download(MODEL, cache_dir=troupe.cache, endpoint=hub.url, token=False)
    assert not {seen.file for seen in hub.downloads()} & NEEDED.keys()


def test_reads_what_snapshot_download_wrote(troupe, hub):
    hub.publish(without(NEEDED, "generation_config.json"))
    folder = hf.snapshot_download(MODEL, cache_dir=troupe.cache, endpoint=hub.url, token=False)
    hub.seen.clear()
    assert troupe.pull("--if-missing") == Path(folder)
    assert hub.seen == []
    assert troupe.pull() == Path(folder)
    assert hub.downloads() == []


def test_reads_what_transformers_wrote(troupe, hub):
    hub.publish(without(NEEDED, "chat_template.jinja"))
    fill_like_transformers(troupe, hub, NEEDED)
    assert contents(troupe.pull("--if-missing")) == hub.files
    assert hub.seen == []


@pytest.mark.parametrize("lacking", NEEDED)
def test_completes_a_partly_filled_cache(troupe, hub, lacking):
    fill_like_transformers(troupe, hub, without(NEEDED, lacking))
    assert contents(troupe.pull("--if-missing")) == NEEDED
    assert [seen.file for seen in hub.downloads()] == [lacking]


def test_a_loadable_cache_serves_when_the_hub_refuses(troupe, hub):
    usable = without(NEEDED, "generation_config.json")
    fill_like_transformers(troupe, hub, usable)
    hub.token = "hf_gate"
    assert contents(troupe.pull("--if-missing")) == usable
    assert "gated" in troupe.error()


@pytest.mark.parametrize("name", ["config.json", WEIGHTS])
@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[::-1]])
def test_pull_repairs_a_damaged_file(troupe, name, damage):
    (troupe.pull() / name).write_bytes(damage(NEEDED[name]))
    assert contents(troupe.pull()) == NEEDED


def test_a_cache_can_be_moved_or_copied_without_links(troupe, hub):
    troupe.pull()
    shutil.copytree(troupe.cache, troupe.home / "copied", symlinks=False)
    troupe.cache.rename(troupe.home / "moved")
    hub.seen.clear()
    for name in ("copied", "moved"):
        troupe.env["HF_HUB_CACHE"] = name
        assert contents(troupe.pull()) == NEEDED
    assert hub.downloads() == []


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"HF_HOME": ""}, ".cache/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/x"}, "x/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": "~/h"}, "h/hub"),
        ({"HF_HOME": "~/h", "HF_HUB_CACHE": "my caché"}, "my caché"),
    ],
)
def test_the_environment_places_the_cache(troupe, variables, expected):
    troupe.env |= variables
    assert troupe.pull().parents[2] == troupe.home / expected


def test_a_folder_is_used_as_it_is(troupe, hub):
    (troupe.home / MODEL).mkdir(parents=True)
    assert troupe.pull() == Path(MODEL)
    assert hub.seen == []
