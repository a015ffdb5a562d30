import subprocess
import sys

import pytest
from project import ROOT

HEADERS = [
    *(f"{layer}/a.hpp" for layer in ("cli", "net", "actors", "gpu", "metrics", "text", "tests")),
    "text/json/value.hpp",
    "text/token.hpp",
]


def check(root, file, include):
    for name in [*HEADERS, file]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (root / file).write_text(f"#pragma once\n#  include {include}  // why\n")
    command = [sys.executable, ROOT / "tools/include_direction.py", root]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("file", "include"),
    [
        ("cli/x.cpp", '"gpu/a.hpp"'),
        ("net/x.cpp", '"actors/a.hpp"'),
        ("actors/x.cpp", "<caf/all.hpp>"),
        ("gpu/cpu/x.cpp", '"text/json/value.hpp"'),
        ("gpu/x.cpp", '"a.hpp"'),
        ("gpu/x.cpp", "<net/if.h>"),
        ("metrics/x.hpp", '"text/token.hpp"'),
        ("tests/x.cpp", '"cli/a.hpp"'),
    ],
)
def test_accepts(tmp_path, file, include):
    result = check(tmp_path, file, include)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("file", "include"),
    [
        ("net/x.cpp", '"cli/a.hpp"'),
        ("actors/x.hpp", "<net/a.hpp>"),
        ("gpu/cuda/x.cu", '"text/a.hpp"'),
        ("gpu/cpu/x.cpp", '"../../actors/a.hpp"'),
        ("gpu/x.cpp", '"metrics/a.hpp"'),
        ("gpu/x.cpp", "<caf/all.hpp>"),
        ("metrics/x.cpp", '"text/json/../a.hpp"'),
        ("text/x.cpp", '"boost/asio.hpp"'),
        ("cli/x.cpp", '"tests/a.hpp"'),
    ],
)
def test_refuses(tmp_path, file, include):
    result = check(tmp_path, file, include)
    assert result.returncode == 1
    assert result.stderr == f"{file}:2: {file.split('/')[0]}/ may not include {include[1:-1]}\n"


def test_a_new_folder_must_be_given_a_place(tmp_path):
    assert "util has no place" in check(tmp_path, "util/x.cpp", "<vector>").stderr
