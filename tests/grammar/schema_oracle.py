"""Python's jsonschema as the judge, with multipleOf in exact decimal arithmetic."""

import json
from decimal import Decimal
from functools import cache

import jsonschema
import referencing

DRAFTS = {
    3: "http://json-schema.org/draft-03/schema#",
    4: "http://json-schema.org/draft-04/schema#",
    6: "http://json-schema.org/draft-06/schema#",
    7: "http://json-schema.org/draft-07/schema#",
    2019: "https://json-schema.org/draft/2019-09/schema",
    2020: "https://json-schema.org/draft/2020-12/schema",
}
# Those that jsonschema checks without further packages.
FORMATS = jsonschema.FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"])


class Written(float):
    """A float that remembers its digits."""

    def __init__(self, text):
        self.text = text

    def __str__(self):
        return self.text


def is_multiple(number, step):
    """Never writes out a power of ten, since a walk may choose any exponent."""
    (digits, exponent), (step_digits, step_exponent) = decimal_parts(number), decimal_parts(step)
    shift = exponent - step_exponent
    if shift >= 0:
        return digits * pow(10, shift, step_digits) % step_digits == 0
    return digits % (step_digits * 10 ** min(-shift, len(str(digits)))) == 0


def decimal_parts(number):
    mantissa, _, exponent = str(number).lower().partition("e")
    _, digits, shift = Decimal(mantissa).as_tuple()
    return int("".join(map(str, digits))), shift + int(exponent or 0)


def multiple_of(validator, step, instance, _):
    if validator.is_type(instance, "number") and not is_multiple(instance, step):
        yield jsonschema.ValidationError(f"{instance} is not a multiple of {step}")


@cache
def exact(draft):
    keywords = {"multipleOf", "divisibleBy"} & draft.VALIDATORS.keys()
    return jsonschema.validators.extend(draft, dict.fromkeys(keywords, multiple_of))


def draft_of(schema):
    """The one that it declares, or else the newest in which it is well formed."""
    if declared := jsonschema.validators.validator_for(schema, default=None):
        return declared
    for draft in (jsonschema.Draft202012Validator, jsonschema.Draft7Validator):
        if draft(draft.META_SCHEMA).is_valid(schema):
            return draft
    return jsonschema.Draft4Validator


class Oracle:
    def __init__(self, schema, formats=True):
        draft = exact(draft_of(schema))
        if isinstance(schema, dict):  # At a reference to the root it would bring the stock class.
            schema = {key: value for key, value in schema.items() if key != "$schema"}
        self.validator = draft(
            schema,
            format_checker=FORMATS if formats else None,
            registry=referencing.Registry(),  # Without one it would fetch remote references.
        )

    def accepts(self, instance):
        return self.validator.is_valid(instance)

    def fault(self, text):
        """What is wrong with a JSON text, if anything."""
        try:
            instance = json.loads(text, parse_float=Written, parse_constant=not_json)
            json.dumps(instance, ensure_ascii=False).encode()  # A lone surrogate raises.
        except ValueError as error:
            return f"not JSON: {error}"
        return next((error.message for error in self.validator.iter_errors(instance)), None)


def not_json(word):
    raise ValueError(word)


def walk_faults(oracle, result):
    """Everything that is wrong with one schema's walks."""
    faults = [f"{problem['what']} after {problem['after']!r}" for problem in result["problems"]]
    for text in result["texts"]:
        if fault := oracle.fault(text):
            faults.append(f"wrote {text!r}: {fault}")
    return faults


def finished_share(results):
    finished = sum(len(result["texts"]) for result in results)
    return finished / (finished + sum(len(result["unfinished"]) for result in results))
