"""Each keyword, alone and nested, is enforced or refused by name and path, and never ignored."""

import json

import jsonschema
import pytest
from keyword_table import ROWS
from schema_oracle import DRAFTS, Oracle, walk_faults

VALIDATORS = [jsonschema.validators.validator_for({"$schema": uri}) for uri in DRAFTS.values()]
KEYWORDS = {keyword for validator in VALIDATORS for keyword in validator.VALIDATORS}

# By name: the first draft that has it, the path to the row, and how to wrap a schema and a value.
NESTINGS = {
    "alone": (3, "", lambda s: s, lambda v: v),
    "undeclared": (3, "", lambda s: s, lambda v: v),
    "property": (3, "/properties/x~1y", lambda s: {"properties": {"x/y": s}}, lambda v: {"x/y": v}),
    "deep": (
        3,
        "/items/additionalProperties",
        lambda s: {"items": {"additionalProperties": s}},
        lambda v: [{"k": v}],
    ),
    "allOf": (4, "/allOf/1", lambda s: {"allOf": [{}, s]}, lambda v: v),
    "anyOf": (4, "/anyOf/1", lambda s: {"anyOf": [{"enum": ["other"]}, s]}, lambda v: v),
    "reference": (
        4,
        "/definitions/d",
        lambda s: {"items": {"$ref": "#/definitions/d"}, "definitions": {"d": s}},
        lambda v: [v],
    ),
    "not": (4, "/not", lambda s: {"not": s}, lambda v: v),
}


class Placed:
    """A row inside one nesting."""

    def __init__(self, row, nesting):
        _, self.path, wrap_schema, wrap_value = NESTINGS[nesting]
        self.nesting = nesting
        inner = json.loads(json.dumps(row.schema).replace("#HERE", "#" + self.path))
        self.declared = {**wrap_schema(inner), "$schema": DRAFTS[row.draft]}
        self.schema = inner if nesting == "undeclared" else self.declared
        self.valid, self.invalid = ([wrap_value(v) for v in vs] for vs in (row.valid, row.invalid))
        if nesting == "not":  # What is valid there has no order of keys to go by.
            self.valid, self.invalid = [], self.valid


def placements(row):
    names = [name for name, (draft, *_) in NESTINGS.items() if draft <= row.draft]
    return [Placed(row, n) for n in names if n != "undeclared" or not row.needs_declaration]


def keywords_in(value):
    if isinstance(value, dict):
        return set(value).union(*map(keywords_in, value.values()))
    return set().union(*map(keywords_in, value)) if isinstance(value, list) else set()


def is_json(value):
    return not any(word in json.dumps(value) for word in ("NaN", "Infinity"))


each_row = pytest.mark.parametrize("row", ROWS, ids=[row.keyword for row in ROWS])


def test_the_table_has_every_keyword_that_jsonschema_knows():
    assert KEYWORDS - keywords_in([row.schema for row in ROWS]) == set()


def test_jsonschema_agrees_with_the_table():
    for placed in (placed for row in ROWS for placed in placements(row)):
        oracle = Oracle(placed.declared)
        assert all(map(oracle.accepts, placed.valid)), placed.schema
        assert not any(map(oracle.accepts, filter(is_json, placed.invalid))), placed.schema


@each_row
def test_a_keyword_is_enforced_or_refused_by_name_and_path(small, row):
    places = placements(row)
    results = small.check([(placed.schema, placed.valid + placed.invalid) for placed in places])
    walks = small.walk([placed.schema for placed in places], "--max-steps", 200)
    for placed, result, walked in zip(places, results, walks, strict=True):
        context = f"{json.dumps(placed.schema)}: {result['error']}"
        if error := result["error"]:
            negated = placed.nesting == "not"
            assert row.may_refuse or negated, context
            assert ("#" if negated else f"#{placed.path}") in error, context
            names = keywords_in(placed.schema if negated else row.schema) & KEYWORDS
            assert any(name in error for name in names | {row.keyword}), context
        else:
            values = zip(placed.valid + placed.invalid, result["accepted"], strict=True)
            accepted = [json.dumps(value) for value, verdict in values if verdict]
            valid = [json.dumps(value) for value in placed.valid]
            assert set(accepted) <= set(valid) if row.narrowed else accepted == valid, context
            if placed.nesting != "undeclared":  # Whether 1.0 is an integer depends on the draft.
                assert not walk_faults(Oracle(placed.schema), walked), context


MALFORMED = {
    "type": "text",
    "enum": 1,
    "minimum": "1",
    "multipleOf": 0,
    "minLength": -1,
    "maxLength": 1.5,
    "pattern": "(",
    "items": 1,
    "prefixItems": {},
    "maxItems": "1",
    "uniqueItems": "yes",
    "properties": [],
    "patternProperties": {"[": {}},
    "additionalProperties": "no",
    "required": "a",
    "dependentRequired": {"a": [1]},
    "allOf": {},
    "anyOf": [1],
    "not": "a",
    "$ref": "#/nowhere",
}


@pytest.mark.parametrize("keyword", MALFORMED)
def test_a_malformed_keyword_is_refused_by_name_and_path(small, keyword):
    [result] = small.check([({"properties": {"x": {keyword: MALFORMED[keyword]}}}, [])])
    assert keyword in result["error"]
    assert "#/properties/x" in result["error"]


@pytest.mark.parametrize(
    "schema",
    [
        False,
        {"enum": []},
        {"type": "integer", "minimum": 0.2, "maximum": 0.8},
        {"type": "integer", "minimum": 8, "maximum": 13, "multipleOf": 7},
        {"type": "string", "pattern": "abc", "maxLength": 2},
        {"type": "array", "items": {"type": "boolean"}, "uniqueItems": True, "minItems": 3},
        {"type": "object", "required": ["a"], "additionalProperties": False},
        {"type": "object", "propertyNames": {"enum": ["a"]}, "minProperties": 2},
        {"type": "object", "required": ["a"], "properties": {"a": {"$ref": "#"}}},
        {"oneOf": [{"type": "null"}, {"type": "null"}]},
        {"$ref": "#"},
    ],
    ids=json.dumps,
)
def test_a_schema_that_nothing_satisfies_is_refused(small, schema):
    assert small.check([(schema, [])])[0]["error"]
