"""The simulation must fail when a paging bug is planted in the scheduler's real source."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TROUPE_BUILD_DIR", ROOT / "build"))

BUGS = {
    "a page is published before it is written": (
        "scheduler.cpp",
        "std::min(sequence.computed, sequence.known()) / page_tokens",
        "std::min(sequence.scheduled, sequence.known()) / page_tokens",
    ),
    "rejected drafts count as computed": (
        "scheduler.cpp",
        "row.end_position - result.rejected_drafts",
        "row.end_position",
    ),
    "a page is not released": (
        "scheduler.cpp",
        "for (; !sequence.pages.empty();",
        "for (; sequence.pages.size() > sequence.ended;",
    ),
    "pages are released under a step in flight": (
        "scheduler.cpp",
        "  ++draining_;\n",
        "  ++draining_;\n  if (sequence.ended) {\n"
        "    for (PageId page : sequence.pages) pool_.release(page);\n"
        "    sequence.pages.clear();\n  }\n",
    ),
    "a page's key ignores the pages before it": (
        "page_pool.cpp",
        "sizeof content.before);",
        "0);",
    ),
    "an evicted page stays in the index": (
        "page_pool.cpp",
        "    index_.erase(index_.find(oldest.entry->first));\n",
        "",
    ),
    "a shared page is not counted": (
        "page_pool.cpp",
        "if (pages_[page].holders++ == 0) idle_",
        "if (std::exchange(pages_[page].holders, 1) == 0) idle_",
    ),
    "a resumed sequence trusts its old count": (
        "admission.cpp",
        "sequence.scheduled = cached_pages * config_.capacity.page_tokens;",
        "sequence.scheduled = std::max(std::min(sequence.computed, sequence.known() - 1),"
        " cached_pages * config_.capacity.page_tokens);",
    ),
}


def simulate(tmp_path, name, source):
    """Runs the simulation with `source` in place of the scheduler file `name`."""
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    objects = [
        entry["output"]
        for entry in commands
        if "/simulation.p/" in entry["output"]
        or ("actors/scheduler/" in entry["file"] and not entry["file"].endswith(name))
    ]
    (tmp_path / name).write_text("#include <utility>\n" + source)
    program = tmp_path / "simulation"
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    build = [*compiler, "-std=c++20", f"-I{ROOT}", tmp_path / name, *objects, "-o", program]
    subprocess.run(build, cwd=BUILD, check=True)
    return subprocess.run([program, "200"], capture_output=True, text=True, timeout=120)


pytestmark = pytest.mark.skipif(
    bool(os.environ.get("TROUPE_SANITIZED")), reason="it runs against the plain build"
)


def test_the_simulation_passes_without_a_bug(tmp_path):
    source = (ROOT / "actors/scheduler/page_pool.cpp").read_text()
    assert simulate(tmp_path, "page_pool.cpp", source).returncode == 0


@pytest.mark.parametrize("bug", BUGS)
def test_the_simulation_finds(bug, tmp_path):
    name, right, wrong = BUGS[bug]
    source = (ROOT / "actors/scheduler" / name).read_text()
    assert source.count(right) == 1, "the scheduler has changed: plant this bug anew"
    result = simulate(tmp_path, name, source.replace(right, wrong))
    assert result.returncode == 1
    assert result.stdout.startswith("seed ")
