"""Writes text/tokenizer/unicode_tables.hpp: where Debian 12's Unicode tables are not `tokenizers`'.

Run it with Python 3.12 (Unicode 15, as in utf8proc) and the `tokenizers` that transformers
installs. /usr/bin/python3 must be 3.11 (Unicode 14, as in PCRE2).
"""

import itertools
import subprocess
import unicodedata
from pathlib import Path

from tokenizers import Regex, normalizers, pre_tokenizers

TARGET = Path(__file__).parents[2] / "text/tokenizer/unicode_tables.hpp"
CODES = [code for code in range(0x34000) if not 0xD800 <= code < 0xE000]
OLD_CATEGORIES = """
import unicodedata
assert unicodedata.unidata_version == "14.0.0"
print(*(unicodedata.category(chr(code)) for code in range(0x34000)))
"""


def members(name):
    outside = pre_tokenizers.Split(Regex(rf"\P{{{name}}}+"), "removed")
    return {ord(c) for run, _ in outside.pre_tokenize_str("".join(map(chr, CODES))) for c in run}


def runs(kinds):
    """(first, last, kind) for each run of consecutive codes of one kind."""
    places = enumerate(sorted(kinds))
    for (_, kind), run in itertools.groupby(places, lambda p: (p[1] - p[0], kinds[p[1]])):
        codes = [code for _, code in run]
        yield codes[0], codes[-1], kind


def stand_ins():
    old = subprocess.check_output(["/usr/bin/python3", "-c", OLD_CATEGORIES], text=True).split()
    han = members("Han")
    known, recent = {}, {}
    for name in set(old) - {"Cn", "Cs", "Co"}:
        for code in members(name):
            kind = (name, code in han, len(chr(code).encode()))
            if old[code] == name:
                known.setdefault(kind, []).append(code)
            else:
                recent[code] = kind
    for first, last, kind in runs(recent):
        yield first, last, min(known[kind], key=lambda code: (abs(code - first), code))


def never_normalized():
    assert unicodedata.unidata_version == "15.0.0"
    nfkd = normalizers.NFKD()
    codes = set()
    for code in CODES:
        parts = unicodedata.decomposition(chr(code)).split()
        probe = f"\u0345{chr(code)}\u0334"  # Marks of the highest and the lowest class.
        if not parts and not unicodedata.combining(chr(code)):
            continue
        if nfkd.normalize_str(probe) != unicodedata.normalize("NFKD", probe):
            codes.add(code)
            if len(parts) == 2 and not parts[0].startswith("<"):
                codes.add(int(parts[1], 16))  # Or the two would be composed.
    return [run[:2] for run in runs(dict.fromkeys(codes))]


def table(name, element, rows):
    items = ", ".join("{" + ", ".join(f"0x{code:05X}" for code in row) + "}" for row in rows)
    return f"inline constexpr std::array<{element}, {len(rows)}> {name}{{{{{items}}}}};"


TARGET.write_text(f"""#pragma once

// Written by tests/tokenizer/record_unicode.py.

#include <array>
#include <cstdint>

namespace troupe::tokenizer {{

struct CodeRange {{
  std::int32_t first = 0;
  std::int32_t last = 0;
  std::int32_t stand_in = 0;
}};

/// Characters that `tokenizers` knows and PCRE2 10.42 does not, each with an older one of the same
/// category and size.
{table("recent_characters", "CodeRange", list(stand_ins()))}

/// Characters that utf8proc normalizes and `tokenizers`, whose tables for that are older, does not.
{table("never_normalized", "CodeRange", never_normalized())}

}}  // namespace troupe::tokenizer
""")
subprocess.check_call(["clang-format-19", "-i", TARGET])
