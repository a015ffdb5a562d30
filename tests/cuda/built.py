"""What the build made with nvcc. A test that asks for something that it did not make is skipped."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from project import ROOT

BUILD = Path(os.environ.get("TROUPE_BUILD_DIR", ROOT / "build")).resolve()
SANITIZED = os.environ.get("TROUPE_SANITIZED") == "1"
PATIENCE_S = 600


def require_nvcc(every_architecture=False):
    if SANITIZED:
        pytest.skip("the sanitized build does not run nvcc")
    search = subprocess.run(ROOT / "tools/find_cuda.sh", capture_output=True, text=True)
    if search.returncode != 0:
        pytest.skip(search.stdout.strip())
    if every_architecture and os.environ.get("TROUPE_FULL") != "1":
        pytest.skip("only ./run test --full compiles for every architecture")


def outputs(suffix):
    """By Meson's list, since the folder may also hold those of files that are gone."""
    targets = json.loads((BUILD / "meson-info/intro-targets.json").read_text())
    return [Path(name) for each in targets for name in each["filename"] if name.endswith(suffix)]
