"""Builds Troupe and runs its tests and lint. `./run test` installs the tools first."""

import argparse
import json
import os
import subprocess
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lint import lint
from project import ROOT
from tally import Tally, run_step

TEST_MODELS = {
    "TROUPE_TEST_MODEL": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "TROUPE_TEST_GPT2": "distilbert/distilgpt2",
}
BUILD = ROOT / "build"
SANITIZED_BUILD = ROOT / "build-sanitize"
# Free of CAF and Beast, and so quick to build a second time. The Meson suite `heavy` leaves a test
# that runs long under sanitizers to --full.
LIGHT_FOLDERS = ("text", "tokenizer", "template", "sampling", "gpu")
LIGHT_SUITES = {"light", "cuda"}
SANITIZED_TIMEOUT_FACTOR = 10


def environment(build: Path) -> dict[str, str]:
    # The tests expect the CPU's answers on any machine. A GPU is for `./run gpu-check`.
    env = os.environ | {"TROUPE_BUILD_DIR": str(build), "CUDA_VISIBLE_DEVICES": ""}
    if build == SANITIZED_BUILD:
        env = {"UBSAN_OPTIONS": "print_stacktrace=1"} | env | {"TROUPE_SANITIZED": "1"}
    return env


def run_suite(
    tally: Tally,
    title: str,
    command: list[str],
    build: Path,
    report: Path,
    count: Callable[..., None],
) -> None:
    """A runner that fails without naming a failed test is a failure itself."""
    label = "sanitized " if build == SANITIZED_BUILD else ""
    report.unlink(missing_ok=True)
    failed_before = tally.failed
    succeeded = run_step(label + title, command, environment(build))
    if report.exists():
        count(report, label)
    if not report.exists() or (not succeeded and tally.failed == failed_before):
        tally.fail(label + title)


def run_meson(tally: Tally, build: Path, *arguments: str) -> None:
    command = ["meson", "test", "-C", str(build), "--no-rebuild", "--print-errorlogs", *arguments]
    log = build / "meson-logs" / "testlog.json"
    run_suite(tally, "C++ tests", command, build, log, tally.add_meson_log)


def run_pytest(tally: Tally, build: Path, *folders: str) -> None:
    report = build / "pytest.xml"
    command = [sys.executable, "-m", "pytest", "-q", f"--junitxml={report}", *folders]
    run_suite(tally, "Python tests", command, build, report, tally.add_junit_report)


def light_tests(build: Path) -> tuple[list[str], list[str]]:
    """The names of the light tests, and of the ninja targets that they need."""

    def introspect(topic: str) -> Any:
        return json.loads((build / "meson-info" / f"intro-{topic}.json").read_text())

    files = {target["id"]: Path(target["filename"][0]) for target in introspect("targets")}
    folders = [build / "tests" / name for name in LIGHT_FOLDERS]
    names, targets = [], []
    for test in introspect("tests"):
        needed = [files[target] for target in test["depends"]]
        in_folder = any(file.is_relative_to(folder) for file in needed for folder in folders)
        suites = {suite.removeprefix("troupe:") for suite in test["suite"]}
        if (in_folder or suites & LIGHT_SUITES) and "heavy" not in suites:
            names.append(test["name"])
            targets += [str(file.relative_to(build)) for file in needed]
    return names, targets


def run_sanitized(tally: Tally, full: bool) -> None:
    names, targets = ([], ["all"]) if full else light_tests(BUILD)
    if not run_step("sanitized build", ["tools/build.sh", "--sanitize", *targets]):
        tally.fail("sanitized build")
        return
    run_meson(tally, SANITIZED_BUILD, f"--timeout-multiplier={SANITIZED_TIMEOUT_FACTOR}", *names)
    if full:
        run_pytest(tally, SANITIZED_BUILD, "tests", "--ignore=tests/tools")


def run_all(tally: Tally, full: bool) -> None:
    targets = ["all"]
    if full:
        os.environ["TROUPE_FULL"] = "1"
        if subprocess.run([ROOT / "tools/find_cuda.sh"], capture_output=True).returncode == 0:
            targets.append("cuda-programs")
    if not run_step("build", ["tools/build.sh", *targets]):
        tally.fail("build")
        return
    for variable, name in TEST_MODELS.items():
        pull = [str(BUILD / "troupe"), "pull", "--if-missing", name]
        model = subprocess.run(pull, stdout=subprocess.PIPE, text=True)
        if model.returncode != 0:
            tally.fail(f"download of {name}")
            return
        os.environ[variable] = model.stdout.removesuffix("\n")
    run_meson(tally, BUILD)
    run_pytest(tally, BUILD, "tests")
    run_sanitized(tally, full)
    lint(tally)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run test", description=__doc__)
    parser.add_argument(
        "--full", action="store_true", help="sanitize everything, and compile for every GPU"
    )
    full = parser.parse_args().full
    tally = Tally()
    try:
        run_all(tally, full)
    except Exception:
        traceback.print_exc()
        tally.fail("tools/run_tests.py")
    return tally.finish()


if __name__ == "__main__":
    sys.exit(main())
