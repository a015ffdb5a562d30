"""Random schemas against jsonschema. TROUPE_FUZZ_SEEDS is a count, or a range such as 500:9000."""

import json
import os
import random
from dataclasses import dataclass, field

import pytest
from random_schemas import MAX_ORDERS, SchemaMaker, key_orders, mutate, random_value, smaller
from schema_oracle import Oracle, draft_of, finished_share, walk_faults

SEEDS = range(*map(int, os.environ.get("TROUPE_FUZZ_SEEDS", "300").split(":")))
MAX_REPORTS = 5
MAX_SHRINKING_TRIALS = 300


@dataclass
class Trial:
    schema: dict
    walked: dict
    valid: list = field(default_factory=list)
    invalid: list = field(default_factory=list)
    faults: dict = field(default_factory=dict)  # By kind.


def near_misses(rng, texts):
    values = [json.loads(text) for text in texts]
    return [mutate(rng, value) for value in values for _ in range(3)]


def is_writable(value):
    try:
        return bool(json.dumps(value, ensure_ascii=False, allow_nan=False).encode())
    except ValueError:
        return False


def start_trial(schema, walked):
    oracle, rng = Oracle(schema), random.Random(0)
    trial = Trial(schema, walked)
    trial.faults["walks"] = walk_faults(oracle, walked)
    values = [random_value(rng) for _ in range(40)]
    trial.valid = [value for value in values if oracle.accepts(value)]
    if not trial.faults["walks"]:
        values += filter(is_writable, near_misses(rng, walked["texts"]))
    trial.invalid = [value for value in values if not oracle.accepts(value)]
    return trial


def run_trials(tool, schemas):
    walks = tool.walk(schemas, "--walks", 6, "--max-steps", 300)
    trials = [start_trial(*pair) for pair in zip(schemas, walks, strict=True)]
    groups = []  # For each trial, each instance in all its key orders.
    for trial in trials:
        values = trial.invalid + trial.valid
        groups.append([key_orders(value) for value in values])
    cases = [(s, sum(group, [])) for s, group in zip(schemas, groups, strict=True)]
    for trial, group, result in zip(trials, groups, tool.check(cases), strict=True):
        verdicts = iter(result["accepted"])
        trial.faults |= {"invalid accepted": [], "valid rejected": []}
        # Beside `contains` or under a negation, unevaluated* allows less than it might.
        is_complete = not result["error"] and "unevaluated" not in json.dumps(trial.schema)
        for number, orders in enumerate(group):
            accepted = [value for value in orders if next(verdicts)]
            if number < len(trial.invalid):
                trial.faults["invalid accepted"] += map(json.dumps, accepted)
            elif is_complete and not accepted and len(orders) < MAX_ORDERS:
                trial.faults["valid rejected"].append(json.dumps(orders[0]))
    return trials


def is_well_formed(schema):
    """Shrinking may break a schema, strand a reference, or close a loop of them."""
    draft = draft_of(schema)
    if not draft(draft.META_SCHEMA).is_valid(schema):
        return False
    rng, oracle = random.Random(0), Oracle(schema)
    try:
        for _ in range(40):
            oracle.accepts(random_value(rng))
    except Exception:
        return False
    return True


def shrink(tool, trial, kind):
    candidates = smaller(trial.schema)
    for _ in range(MAX_SHRINKING_TRIALS):
        schema = next(filter(is_well_formed, candidates), None)
        if schema is None:
            break
        if (less := run_trials(tool, [schema])[0]).faults[kind]:
            trial, candidates = less, smaller(schema)
    return f"{json.dumps(trial.schema)}\n    {trial.faults[kind][0]}"


@pytest.fixture(scope="module")
def trials(small):
    return run_trials(small, [SchemaMaker(seed).document() for seed in SEEDS])


@pytest.mark.parametrize("kind", ["invalid accepted", "walks"])
def test_nothing_invalid_gets_through_and_no_walk_is_stuck(small, trials, kind):
    failed = {seed: trial for seed, trial in zip(SEEDS, trials, strict=True) if trial.faults[kind]}
    if failed:
        shortest = sorted(failed.values(), key=lambda trial: len(json.dumps(trial.schema)))
        shrunk = [shrink(small, trial, kind) for trial in shortest[:MAX_REPORTS]]
        pytest.fail("\n".join([f"seeds {list(failed)}, shrunk:", *shrunk]), pytrace=False)


def test_valid_instances_are_accepted_in_some_order_of_keys(small, trials):
    test_nothing_invalid_gets_through_and_no_walk_is_stuck(small, trials, "valid rejected")


def test_the_trials_reach_the_engine(trials):
    """Refusing everything, or walking for ever, would pass the other tests."""
    satisfiable = [trial for trial in trials if trial.valid]
    compiled = [trial for trial in satisfiable if not trial.walked["error"]]
    assert len(compiled) > 0.95 * len(satisfiable)
    assert finished_share([trial.walked for trial in trials]) > 0.93
    assert sum(trial.walked["verified"] for trial in compiled) > len(compiled)
    assert sum(len(trial.invalid) for trial in compiled) > 10 * len(compiled)


@pytest.mark.parametrize("whitespace", [[], ["--whitespace", "flexible"]], ids=["fixed", "free"])
def test_walks_over_a_real_vocabulary(real, whitespace):
    schemas = [SchemaMaker(seed).document() for seed in SEEDS[: len(SEEDS) // 6]]
    results = real.walk(schemas, "--walks", 2, "--verify-every", 200, *whitespace)
    for schema, result in zip(schemas, results, strict=True):
        assert not walk_faults(Oracle(schema), result), json.dumps(schema)
    assert finished_share(results) > 0.9
