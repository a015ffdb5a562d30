"""The prompts that compare.py sends, as token ids. No two begin alike, so no cache holds one."""

import itertools
import json
import random

from servers import Server

ORDINARY_IDS = range(1000, 30000)  # Past the special tokens, and inside every common vocabulary.

OLD_NAME, NEW_NAME = "items", "orders"
CODE = """\
def summarize(items, tax_rate):
    if not items:
        return {"count": 0, "total": 0.0, "largest": None}
    total = 0.0
    largest = None
    by_customer = {}
    for entry in items:
        price = entry["quantity"] * entry["unit_price"]
        total += price * (1 + tax_rate)
        if largest is None or entry["quantity"] > largest["quantity"]:
            largest = entry
        name = entry["customer"].strip().lower()
        by_customer[name] = by_customer.get(name, 0.0) + price
    return {
        "count": len(items),
        "total": round(total, 2),
        "tax": round(total - total / (1 + tax_rate), 2),
        "largest": largest,
        "customers": sorted(by_customer, key=by_customer.get),
    }
"""
REWRITTEN = CODE.replace(OLD_NAME, NEW_NAME)
# The reply is begun for the model, so that it writes the code at once.
REWRITE_OPENING = f"def summarize({NEW_NAME},"

ESSAY_TOPICS = ["how rivers shape cities", "the history of bread", "why people learn to sail"]


class Prompts:
    def __init__(self, troupe: Server) -> None:
        self._troupe = troupe
        self._random = random.Random(0)
        self._first_ids = iter(ORDINARY_IDS)
        self._chats = itertools.count()
        self._topics = itertools.cycle(ESSAY_TOPICS)

    def random_ids(self, length: int) -> list[int]:
        return [next(self._first_ids), *self._random.choices(ORDINARY_IDS, k=length - 1)]

    def player(self, length: int) -> list[int]:
        """A request to describe a player, whose list of seasons is cut to fit."""
        seasons = " ".join(
            f"In season {n + 1} he played {60 + n * 7 % 23} games, scored {900 + n * 131 % 1100} "
            f"points and took {300 + n * 53 % 400} rebounds."
            for n in range(length // 20)
        )
        ids = self._chat(
            "Marcus Hale, born in 1963 in Ohio, played basketball for the Chicago Bulls. "
            f"{seasons} Describe this player in JSON."
        )
        kept_end = 64
        return ids[: length - kept_end] + ids[-kept_end:]

    def rewrite(self) -> list[int]:
        request = (
            f"```python\n{CODE}```\n\nRename the variable `{OLD_NAME}` to `{NEW_NAME}` everywhere "
            "in this function. Change nothing else."
        )
        return self._chat(request) + self._tokenize(prompt=f"```python\n{REWRITE_OPENING}")

    def essay(self) -> list[int]:
        return self._chat(f"Write a long essay on {next(self._topics)}.")

    def _chat(self, request: str) -> list[int]:
        system = f"{next(self._chats)}. You are a helpful assistant."
        roles = {"system": system, "user": request}
        return self._tokenize(messages=[{"role": r, "content": c} for r, c in roles.items()])

    def _tokenize(self, **body: object) -> list[int]:
        with self._troupe.post("/tokenize", body) as response:
            return list(json.load(response)["tokens"])
