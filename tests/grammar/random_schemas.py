"""Seeded schemas and instances over a few names and values, so that keywords often collide."""

import itertools
import random

from schema_oracle import DRAFTS

KEYS = ["a", "b", "ab", "c", "é"]
STRINGS = ["", "a", "b", "ab", "abc", "ba", "1", "é", "😀a", 'a"', "\\", "\t", "aaaa", "2024-02-29"]
NUMBERS = [0, 1, 2, 3, -1, -2, 6, 10, 12, 100, 0.5, 1.5, -0.25, 0.3, 2.0]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
# None on which Python's re and ECMA-262 differ, as they do on `\d`, `.` and a final `$`.
PATTERNS = ["a", "^a", "^b", "ab|c", "^[ab]{2}", "[0-9]", "^[^a]", "é", "^a+b", "^(a|b)c?"]
DEFINITIONS = 2
MAX_ORDERS = 24


def random_value(rng, depth=2):
    kind = rng.randrange(7 if depth else 4)
    if kind == 0:
        return rng.choice([None, True, False])
    if kind < 4:
        return rng.choice(STRINGS if kind == 1 else NUMBERS[: rng.choice([3, len(NUMBERS)])])
    if kind == 4:
        return [random_value(rng, rng.randrange(depth)) for _ in range(rng.randrange(5))]
    return {key: random_value(rng, rng.randrange(depth)) for key in some(rng, KEYS, 0, 3)}


def some(rng, choices, low, high):
    return rng.sample(choices, rng.randint(low, high))


def mutate(rng, value):
    """A near miss."""
    if isinstance(value, dict) and rng.random() < 0.9:
        key = rng.choice([*value, rng.choice(KEYS)])
        if key in value and rng.random() < 0.3:
            return {name: item for name, item in value.items() if name != key}
        return value | {key: mutate(rng, value.get(key))}
    if isinstance(value, list) and value and rng.random() < 0.9:
        at = rng.randrange(len(value))
        middle = rng.choice([[], [value[at]] * 2, [mutate(rng, value[at])]])
        return value[:at] + middle + value[at + 1 :]
    if isinstance(value, str) and rng.random() < 0.7:
        return rng.choice([value[1:], value[:-1], value + "a", "b" + value])
    if type(value) in (int, float) and abs(value) < 1e9 and rng.random() < 0.7:
        return value + rng.choice([1, -1, 0.5])
    return random_value(rng, 1)


def key_orders(value):
    """The first MAX_ORDERS ways to write a value's keys."""
    return list(itertools.islice(each_key_order(value), MAX_ORDERS))


def each_key_order(value):
    if isinstance(value, list):
        yield from map(list, itertools.product(*map(key_orders, value)))
    elif isinstance(value, dict):
        for keys in itertools.permutations(value):
            for items in key_orders([value[key] for key in keys]):
                yield dict(zip(keys, items, strict=True))
    else:
        yield value


class SchemaMaker:
    """`refs` are those that cannot loop without going deeper into the instance."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.draft = self.rng.choice([2020, 2020, 2020, 2020, 7, 4])
        self.folder = "$defs" if self.draft == 2020 else "definitions"
        count = self.rng.choice([0, DEFINITIONS])
        self.definitions = [f"#/{self.folder}/d{number}" for number in range(count)]

    def document(self):
        schema = self.keywords(self.rng.choice([1, 2, 2, 3]), self.definitions)
        if self.draft != 2020 or self.rng.random() < 0.5:
            schema["$schema"] = DRAFTS[self.draft]
        if self.definitions:
            bodies = [self.keywords(1, self.definitions[:n]) for n in range(DEFINITIONS)]
            schema[self.folder] = {f"d{number}": body for number, body in enumerate(bodies)}
        return schema

    def schema(self, depth, refs, kind=None):
        if self.draft > 4 and self.rng.random() < 0.08:
            return self.rng.random() < 0.5
        if refs and self.rng.random() < 0.12:
            siblings = self.draft == 2020 and self.rng.random() < 0.5
            return {"$ref": self.rng.choice(refs)} | (self.keywords(0, []) if siblings else {})
        return self.keywords(depth, refs, kind)

    def child(self, depth):
        return self.schema(max(depth - 1, 0), ["#", *self.definitions])

    def keywords(self, depth, refs, kind=None):
        rng = self.rng
        if not kind or rng.random() < 0.15:  # Branches of different types would rarely interact.
            kinds = ["integer", "number", "string"] + ["array", "object", "object"] * min(depth, 2)
            kind = rng.choice(kinds)
        schema = {}
        if rng.random() < 0.6:
            others = [name for name in TYPES if name != kind]
            schema["type"] = kind if rng.random() < 0.8 else [kind, *some(rng, others, 0, 2)]
        make = {"string": self.of_string, "array": self.of_array, "object": self.of_object}
        for _ in range(rng.choice([0, 1, 1, 2, 2, 3] if depth else [0, 1, 1, 2])):
            schema |= make.get(kind, self.of_number)(depth)
        if rng.random() < (0.04 if depth else 0.2):
            drawn = [random_value(rng, 1) for _ in range(rng.randint(1, 4))]
            values = [value for at, value in enumerate(drawn) if value not in drawn[:at]]
            as_const = len(values) == 1 and self.draft > 4
            schema |= {"const": values[0]} if as_const else {"enum": values}
        while depth and rng.random() < 0.4:
            schema |= self.of_logic(lambda: self.schema(depth - 1, refs, kind))
        return schema

    def one_of(self, makers):
        """A keyword of this draft, from (the first draft that has it, name, maker of its value)."""
        _, name, make = self.rng.choice([entry for entry in makers if entry[0] <= self.draft])
        return {name: make()}

    def count(self):
        return self.rng.randrange(4)

    def of_number(self, _):
        rng = self.rng
        if rng.random() < 0.3:
            return {"multipleOf": rng.choice([2, 3, 5, 0.5, 0.1, 1.5, 1])}
        side, bound = rng.choice(["Minimum", "Maximum"]), rng.choice(NUMBERS)
        if self.draft == 4:
            return {side.lower(): bound, f"exclusive{side}": rng.random() < 0.5}
        return {rng.choice([side.lower(), f"exclusive{side}"]): bound}

    def of_string(self, _):
        pattern = (4, "pattern", lambda: self.rng.choice(PATTERNS))
        return self.one_of([(4, "minLength", self.count), (4, "maxLength", self.count), pattern])

    def of_array(self, depth):
        rng = self.rng
        tuple_, rest = (
            ("prefixItems", "items") if self.draft == 2020 else ("items", "additionalItems")
        )
        if self.draft == 2020 and rng.random() < 0.1:
            bounds = some(rng, ["minContains", "maxContains"], 1, 2)
            return {"contains": self.child(depth)} | {name: self.count() for name in bounds}
        return self.one_of(
            [
                (4, "items", lambda: self.child(depth)),
                (4, rest, lambda: self.child(depth)),
                (4, tuple_, lambda: [self.child(depth) for _ in range(rng.randint(1, 3))]),
                (4, "minItems", self.count),
                (4, "maxItems", self.count),
                (4, "uniqueItems", lambda: rng.random() < 0.9),
                (6, "contains", lambda: self.child(depth)),
                (2020, "unevaluatedItems", lambda: self.rest(depth)),
            ]
        )

    def rest(self, depth):
        return False if self.rng.random() < 0.5 else self.child(depth)

    def of_object(self, depth):
        rng = self.rng

        def each(names, make):
            return lambda: {name: make() for name in some(rng, names, 1, 3)}

        def names():
            return some(rng, KEYS, 1, 2)

        def name_rule():
            return self.of_string(0) if rng.random() < 0.7 else {"enum": some(rng, KEYS, 1, 3)}

        lists = "dependentRequired" if self.draft == 2020 else "dependencies"
        schemas = "dependentSchemas" if self.draft == 2020 else "dependencies"
        return self.one_of(
            [
                *[(4, "properties", each(KEYS, lambda: self.child(depth)))] * 4,
                *[(4, "required", names)] * 2,
                *[(4, "additionalProperties", lambda: self.rest(depth))] * 2,
                (4, "patternProperties", each(PATTERNS, lambda: self.child(depth))),
                (4, "minProperties", self.count),
                (4, "maxProperties", self.count),
                (4, lists, each(KEYS, names)),
                (4, schemas, each(KEYS, lambda: self.schema(max(depth - 1, 0), [], "object"))),
                (6, "propertyNames", name_rule),
                (2020, "unevaluatedProperties", lambda: self.rest(depth)),
            ]
        )

    def of_logic(self, make):
        name = self.rng.choice(["allOf", "anyOf", "oneOf", "not"] + ["if"] * (self.draft >= 7))
        if name == "if":
            return {key: make() for key in ["if", *some(self.rng, ["then", "else"], 1, 2)]}
        return {name: make() if name == "not" else [make() for _ in range(self.rng.randint(1, 3))]}


def smaller(value):
    """Copies with one member or item less, or with a part in the place of the whole."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key != "$schema":
                yield {name: other for name, other in value.items() if name != key}
            for part in item if isinstance(item, list) else [item]:
                if isinstance(part, dict):
                    yield part | {name: value[name] for name in value.keys() & {"$schema"}}
            yield from (value | {key: less} for less in smaller(item))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            if len(value) > 1:
                yield value[:at] + value[at + 1 :]
            yield from ([*value[:at], less, *value[at + 1 :]] for less in smaller(item))
