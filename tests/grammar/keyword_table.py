"""Every keyword of JSON Schema's drafts, with instances on both sides of it.

In a reference, `#HERE` stands for the place where the row's schema is put.
"""

from dataclasses import dataclass


@dataclass
class Row:
    keyword: str
    schema: dict
    valid: list
    invalid: list
    draft: int = 2020
    may_refuse: bool = False
    narrowed: bool = False  # Only some of the valid instances can be written.
    needs_declaration: bool = False  # It means something else in the newest draft.


def row(schema, valid, invalid, draft=2020, **options):
    """The keyword under test is the schema's first."""
    return Row(next(iter(schema)), schema, valid, invalid, draft, **options)


def optional(*arguments):
    return row(*arguments, may_refuse=True)


def narrowed(*arguments):
    return row(*arguments, may_refuse=True, narrowed=True)


INTEGER, STRING = {"type": "integer"}, {"type": "string"}
A, B, AB = {"a": 1}, {"b": 1}, {"a": 1, "b": 1}
HAS_A, HAS_B = {"required": ["a"]}, {"required": ["b"]}
UUID = "123e4567-e89b-12d3-a456-426614174000"

ANY_TYPE = [
    row({"type": "null"}, [None], [0, False, "null"]),
    row({"type": "boolean"}, [True, False], [0, None]),
    row({"type": "integer"}, [0, -7, 10**30], [1.5, "1", True]),
    row({"type": "integer"}, [1], [1.0, 1.5], 4, needs_declaration=True),
    row({"type": "number"}, [0, -1.5, 1e-7, 1e22], ["1", float("nan"), float("inf")]),
    row({"type": "string"}, ["", '"\\\n\x01', "温😀", "<|end|>"], [1, None]),
    row({"type": ["array", "object"]}, [[], [[1], {}], {}, {"": [A]}], [1, "[]"]),
    row({"enum": [1, "a\n", None, [1], A]}, [1, "a\n", None, [1], A], [12, True, "a", [], B]),
    row({"enum": [1, 2, "a"], "type": "integer", "minimum": 2}, [2], [1, "a"]),
    row({"const": {"a": [False]}}, [{"a": [False]}], [{"a": [0]}, {}]),
    row({"const": 0.25}, [0.25], [0.2, 0.251, 0]),
    row({"const": 2**53 + 1}, [2**53 + 1], [2**53, 2**53 + 2]),
]

NUMBERS = [
    row({"minimum": -1.5}, [-1.5, 0, 1e30, "x"], [-1.51, -2]),
    row({"maximum": 100}, [100, 99.9, -1000, None], [100.01, 1000, 1e16]),
    row({"exclusiveMinimum": 0}, [1e-9, 1], [0, 0.0, -0.0, -1]),
    row({"exclusiveMaximum": 10, "type": "integer"}, [9, -10], [10, 11]),
    row({"exclusiveMinimum": True, "minimum": 1}, [1.1], [1, 0], 4),
    row({"exclusiveMaximum": True, "maximum": 1}, [0.9], [1, 2], 4),
    row({"exclusiveMaximum": False, "maximum": 1}, [1], [2], 4),
    row({"multipleOf": 7}, [0, -14, 7 * 10**20, "x"], [1, 7.5, 7 * 10**20 + 1]),
    row({"multipleOf": 0.01}, [0.07, 19.99, 3], [0.075, 1e-5]),
    optional({"divisibleBy": 3}, [9], [10], 3),
]

STRINGS = [
    row({"minLength": 2}, ["ab", "😀😀", 1], ["", "😀", "\n", "\x01"]),
    row({"maxLength": 2}, ["", "😀😀", "\n\x01", 123], ["abc", "\\\\\\"]),
    row({"pattern": "b+c"}, ["abbcd", "\nbc", 1], ["", "b c"]),
    row({"pattern": '^[a"]{2}$'}, ['a"'], ["a", "aaa", "ab"]),
    optional({"pattern": "^(?!a)"}, ["b"], ["a"]),
    optional({"pattern": r"^(a|b)\1$"}, ["aa"], ["ab"]),
    row({"format": "date"}, ["2024-02-29", 1], ["2023-02-29", "2024-13-01", ""]),
    row({"format": "email"}, ["a.b@example.com"], ["example.com"]),
    row({"format": "ipv4"}, ["10.0.0.255"], ["10.0.0.256", "10.0.0"]),
    row({"format": "ipv6"}, ["::1", "1:2:3:4:5:6:7:8"], ["1::2::3", "12345::"]),
    row({"format": "uuid"}, [UUID], [UUID[:-1], UUID[:-1] + "g"]),
]

ARRAYS = [
    row({"items": INTEGER}, [[], [1, 2], "x"], [["a"], [1, "a"]]),
    row({"items": False, "prefixItems": [INTEGER]}, [[], [1]], [[1, 2]]),
    row({"items": [INTEGER, STRING]}, [[1], [1, "a", None]], [["a"], [1, 2]], 7),
    row({"prefixItems": [INTEGER, STRING]}, [[], [1, "a", None]], [["a"], [1, 2]]),
    row({"additionalItems": STRING, "items": [INTEGER]}, [[1], [1, "a"]], [[1, 2]], 7),
    row({"additionalItems": False, "items": [{}]}, [[1]], [[1, 2]], 4),
    row({"minItems": 2}, [[1, 2], [1, 2, 3], 1], [[], [1]]),
    row({"maxItems": 1}, [[], [[1, 2]], "abc"], [[1, 2]]),
    row({"uniqueItems": True, "items": {"enum": [1, 2, "a"]}}, [[2, 1, "a"]], [[1, 2, 1]]),
    row({"uniqueItems": True, "items": STRING}, [["a", "ab", ""]], [["a", "b", "a"]]),
    optional({"uniqueItems": True}, [[1, True], [A, B]], [[1, 1.0], [AB, {"b": 1, "a": 1}]]),
    optional({"contains": INTEGER}, [["a", 1], [1, 2], 1], [[], ["a"]]),
    optional({"minContains": 2, "contains": INTEGER}, [[1, "a", 2]], [[1, "a"]]),
    optional({"maxContains": 1, "contains": INTEGER}, [["a", 1]], [[1, "a", 2], []]),
    optional({"unevaluatedItems": False, "allOf": [{"prefixItems": [{}]}]}, [[1]], [[1, 2]]),
    narrowed({"unevaluatedItems": STRING, "contains": INTEGER}, [[1, "a", 2]], [[1, None]]),
]

OBJECTS = [
    row({"properties": {"a": STRING}}, [{}, {"a": "x", "b": 1}, {"ab": 1}, 1], [A]),
    row({"properties": {"a": STRING, "b": {}}}, [B], [{"b": 1, "a": 1}, {"c": 1, "a": 1}]),
    row({"properties": {"a": False}}, [B], [A]),
    row({"properties": {"type": STRING, "$ref": STRING}}, [{"$ref": "x"}], [{"type": 1}]),
    row({"required": ["a", "b"]}, [AB, []], [{}, A, B]),
    optional({"properties": {"a": {"required": True}}}, [A], [{}, B], 3),
    row({"additionalProperties": False, "properties": {"a": {}}}, [{}, A], [B, AB]),
    row({"additionalProperties": STRING, "properties": {"a": {}}}, [{"a": 1, "b": ""}], [AB]),
    row({"patternProperties": {"b": STRING}}, [A, {"abc": ""}], [B, {"abc": 1}]),
    row({"patternProperties": {"a": INTEGER, "b": {"minimum": 2}}}, [{"ab": 2}], [{"ab": 1}]),
    row({"patternProperties": {"a": STRING}, "properties": {"a": {}}}, [{"a": ""}], [A]),
    row({"propertyNames": {"maxLength": 1}}, [{}, AB, 1], [{"ab": 1}]),
    row({"propertyNames": {"enum": ["a"]}, "properties": {"b": {}}}, [A], [B]),
    row({"minProperties": 2}, [AB, 1], [{}, A]),
    row({"maxProperties": 1}, [{}, {"a": AB}], [AB]),
    row({"dependentRequired": {"a": ["b"]}}, [{}, B, 1], [A]),
    row({"dependentSchemas": {"a": {"maxProperties": 1}}}, [A, {"b": 1, "c": 1}], [AB]),
    row({"dependencies": {"a": ["b"]}}, [{}, B], [A], 7),
    row({"dependencies": {"a": HAS_B}}, [{}, B], [A], 4),
    optional({"dependencies": {"a": "b"}}, [{}, B], [A], 3),
    optional({"unevaluatedProperties": False, "allOf": [{"properties": {"a": {}}}]}, [A], [B, AB]),
    optional(
        {"unevaluatedProperties": False, "anyOf": [{"properties": {"a": STRING}}, {}]},
        [{"a": ""}],
        [A],
    ),
]

LOGIC = [
    row({"allOf": [{"minimum": 1}, {"maximum": 2}]}, [1, 2], [0, 3]),
    row({"anyOf": [STRING, {"minimum": 2}], "maxLength": 1}, ["a", 2], [1, "ab"]),
    row({"oneOf": [STRING, INTEGER]}, ["a", 1], [None]),
    row({"oneOf": [{"minimum": 2}, {"maximum": 4}]}, [1, 5], [2, 3, 4, "a"]),
    row({"oneOf": [HAS_A, HAS_B]}, [A, B], [{}, AB, 1]),
    row({"not": STRING}, [1, None, []], ["a"]),
    row({"not": {"enum": ["a", 1]}}, ["ab", "", 12, 1.5], ["a", 1, 1.0]),
    row({"not": HAS_A}, [{}, B], [A, AB, 1]),
    row({"if": INTEGER, "then": {"minimum": 2}, "else": STRING}, [2, "a"], [1, None, 2.5]),
    row({"then": HAS_B, "if": HAS_A}, [{}, B], [A]),
    row({"else": HAS_B, "if": HAS_A}, [A, B], [{}]),
    optional({"extends": {"minimum": 2}}, [2], [1], 3),
    optional({"extends": [{"minimum": 2}, {"maximum": 2}]}, [2], [1, 3], 3),
    optional({"disallow": ["string"]}, [1], ["a"], 3),
    optional({"type": ["null", {"type": "integer", "minimum": 2}]}, [None, 2], [1, "a"], 3),
    optional({"type": "any", "minimum": 2}, [None, 2], [1], 3),
]

NESTED_LISTS = ([[], [[], [[]]]], [[1], [[[1]]]])
RECURSIVE_LIST = {
    "$id": "urn:x:list",
    "$recursiveAnchor": True,
    "type": "array",
    "items": {"$recursiveRef": "#"},
}
REFERENCES = [
    row({"$ref": "#HERE/$defs/a~1b%25", "$defs": {"a/b%": INTEGER}}, [1], ["a"]),
    row({"$ref": "#HERE/definitions/a", "definitions": {"a": INTEGER}}, [1], ["a"], 7),
    row({"$ref": "#HERE/$defs/a", "minimum": 2, "$defs": {"a": INTEGER}}, [2], [1, 2.5]),
    row({"items": {"$ref": "#HERE"}, "type": "array"}, *NESTED_LISTS),
    optional({"$ref": "#n", "$defs": {"a": {"$anchor": "n", **INTEGER}}}, [1], ["a"]),
    optional({"$ref": "urn:x:n", "$defs": {"a": {"$id": "urn:x:n", **INTEGER}}}, [1], ["a"]),
    optional(
        {"items": {"$ref": "#n"}, "definitions": {"a": {"id": "#n", **INTEGER}}}, [[1]], [["a"]], 4
    ),
    optional({"$dynamicRef": "#n", "$defs": {"a": {"$dynamicAnchor": "n", **INTEGER}}}, [1], [""]),
    optional({"$ref": "urn:x:list", "$defs": {"a": RECURSIVE_LIST}}, *NESTED_LISTS, 2019),
]

ANNOTATIONS = {
    "title": "x",
    "description": "x",
    "$comment": "x",
    "default": {"type": "null"},
    "examples": [{"$ref": "#/nowhere"}],
    "deprecated": True,
    "readOnly": True,
    "writeOnly": True,
    "contentEncoding": "base64",
    "contentMediaType": "application/json",
    "contentSchema": INTEGER,
    "$vocabulary": {"https://json-schema.org/draft/2020-12/vocab/validation": True},
    "$defs": {"unused": False},
    "format": "of-our-own",
    "x-unknown": {"type": "null"},
}

ROWS = [
    *ANY_TYPE,
    *NUMBERS,
    *STRINGS,
    *ARRAYS,
    *OBJECTS,
    *LOGIC,
    *REFERENCES,
    *(row({name: value, **STRING}, ["?"], [1]) for name, value in ANNOTATIONS.items()),
]
