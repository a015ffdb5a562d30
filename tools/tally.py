"""Counts test cases in the reports of Meson, Catch2 and pytest."""

import json
import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from project import ROOT

CATCH_ALL_PASSED = re.compile(r"^All tests passed \(.* in (\d+) test cases?\)", re.MULTILINE)
CATCH_TOTALS = re.compile(r"^test cases: .*", re.MULTILINE)


def run_step(
    title: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None
) -> bool:
    """Runs a command in the checkout, under a heading, and says whether it succeeded."""
    print(f"\n== {title}", flush=True)
    started = time.monotonic()
    try:
        succeeded = subprocess.run(command, cwd=ROOT, env=env).returncode == 0
    except OSError as error:
        print(error)
        succeeded = False
    verdict = "ok" if succeeded else "FAILED"
    print(f"== {title}: {verdict}, {time.monotonic() - started:.0f} s", flush=True)
    return succeeded


@dataclass
class Tally:
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    failures: list[str] = field(default_factory=list)

    def fail(self, name: str, count: int = 1) -> None:
        self.failed += count
        self.failures.append(name)

    def add_check(self, name: str, succeeded: bool) -> None:
        if succeeded:
            self.passed += 1
        else:
            self.fail(name)

    def add_meson_log(self, log: Path, label: str) -> None:
        for line in log.read_text().splitlines():
            test = json.loads(line)
            self.add_executable(label + test["name"], test["result"], test.get("stdout") or "")

    def add_executable(self, name: str, result: str, output: str) -> None:
        """A Catch2 program counts as its test cases, and any other as one."""
        output = re.sub(r"\x1b\[[\d;]*m", "", output)
        passed, failed = int(result == "OK"), 0
        if all_passed := CATCH_ALL_PASSED.search(output):
            passed = int(all_passed[1])
        elif totals := CATCH_TOTALS.search(output):
            passed = sum(map(int, re.findall(r"(\d+) (?:passed|failed as expected)", totals[0])))
            failed = sum(map(int, re.findall(r"(\d+) failed(?! as)", totals[0])))
        elif "No tests ran" in output:
            passed, failed = 0, 1
        self.passed += passed
        # Catch2 exits with its number of failed assertions, which may be the 77 of a skip.
        if failed or result not in ("OK", "SKIP"):
            self.fail(name, max(failed, 1))
        elif result == "SKIP":
            self.skipped += 1

    def add_junit_report(self, report: Path, label: str) -> None:
        for case in ElementTree.parse(report).iter("testcase"):
            outcomes = {child.tag for child in case}
            if outcomes & {"failure", "error"}:
                self.fail(f"{label}{case.get('classname')}.{case.get('name')}")
            elif "skipped" in outcomes:
                self.skipped += 1
            else:
                self.passed += 1

    def finish(self) -> int:
        """Prints the last lines and returns the exit status."""
        print()
        for name in self.failures:
            print(f"FAILED {name}")
        print(f"{self.passed} passed, {self.failed} failed, {self.skipped} skipped")
        return 1 if self.failed else 0
