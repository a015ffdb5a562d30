"""Public sets of schemas, from the folder that TROUPE_SCHEMA_SETS names."""

import gzip
import json
import os
from pathlib import Path

import pytest
from schema_oracle import Oracle, finished_share, walk_faults

FOLDER = Path(os.environ.get("TROUPE_SCHEMA_SETS", Path(__file__).parents[3] / "shared/schemas"))
WALK_EVERY = int(os.environ.get("TROUPE_WALK_EVERY", "10"))
# By file: whether formats bind, and the share of schemas that must pass.
SETS = {"real-world.jsonl.gz": (True, 0.96), "official.jsonl": (False, 200 / 359)}


def read_set(name):
    if not (FOLDER / name).exists():
        pytest.skip(f"needs {name} in {FOLDER} (TROUPE_SCHEMA_SETS)")
    data = (FOLDER / name).read_bytes()
    lines = (gzip.decompress(data) if name.endswith(".gz") else data).splitlines()
    return [json.loads(line) for line in lines], [] if SETS[name][0] else ["--formats", "annotate"]


@pytest.mark.parametrize("name", SETS)
def test_enough_schemas_pass_and_no_invalid_instance_is_accepted(real, name, record_property):
    cases, flags = read_set(name)
    passed, unsound = 0, []
    for case, result in zip(cases, real.run("check", cases, flags), strict=True):
        labels = [test["valid"] for test in case["tests"]]
        passed += not result["error"] and result["accepted"] == labels
        if (False, True) in zip(labels, result["accepted"], strict=True):
            unsound.append(case["id"])
    record_property("passed", f"{passed} of {len(cases)}")
    assert unsound == []
    assert passed / len(cases) >= SETS[name][1]


@pytest.mark.parametrize("name", SETS)
def test_walks_end_in_json_that_jsonschema_accepts(real, name):
    cases, flags = read_set(name)
    # Python's re has no Unicode classes, so jsonschema cannot judge those.
    cases = [case for case in cases[::WALK_EVERY] if "\\p{" not in json.dumps(case["schema"])]
    flags += ["--walks", 2, "--max-steps", 3000, "--verify-every", 3000]
    results = real.walk([case["schema"] for case in cases], *flags)
    faults = {
        case["id"]: found
        for case, result in zip(cases, results, strict=True)
        if (found := walk_faults(Oracle(case["schema"], formats=SETS[name][0]), result))
    }
    assert faults == {}
    assert finished_share(results) > 0.9
