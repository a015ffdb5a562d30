"""The clang-tidy cache must never hide a finding."""

import json
import os
import subprocess
import sys

import pytest
from project import ROOT

FILES = {
    ".clang-tidy": "Checks: -*,modernize-use-nullptr\nWarningsAsErrors: '*'\nHeaderFilterRegex: .",
    "a.cpp": '#include "outer.hpp"\ntypedef int Count;\n#ifdef OLD\nint* old = 0;\n#endif\n',
    "outer.hpp": '#include "in ner.hpp"\n',
    "in ner.hpp": "extern int* inner;\n",
}


@pytest.fixture
def tidy(tmp_path):
    root = tmp_path / "checkout"
    build = root / "build"
    build.mkdir(parents=True)
    for name, text in FILES.items():
        (root / name).write_text(text)
    entry = {"directory": str(build), "file": "../a.cpp", "command": "c++ -DNEW -c ../a.cpp"}
    (build / "compile_commands.json").write_text(json.dumps([entry]))

    def run():
        command = [sys.executable, ROOT / "tools/tidy.py", root]
        env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        result = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True)
        return result.returncode, result.stdout.splitlines()[-1]

    return run


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("a.cpp", "ifdef", "ifndef"),
        ("in ner.hpp", "extern int* inner", "int* inner = 0"),
        ("build/compile_commands.json", "NEW", "OLD"),
        (".clang-tidy", "use-nullptr", "use-using"),
    ],
)
def test_a_change_is_checked_again(tidy, tmp_path, name, old, new):
    assert tidy() == (0, "0 cached, 1 clean, 0 faulty")
    assert tidy() == (0, "1 cached, 0 clean, 0 faulty")
    file = tmp_path / "checkout" / name
    file.write_text(file.read_text().replace(old, new))
    assert tidy() == tidy() == (1, "0 cached, 0 clean, 1 faulty")
