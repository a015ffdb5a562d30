"""./run in a small checkout of its own, with stand-ins for the package manager."""

import os
import shutil
import subprocess

import pytest
from project import ROOT

PROGRAM = """
#include <stdio.h>
int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) printf("[%s]", argv[i]);
  return getchar() == '!' ? 7 : 0;
}
"""
MESON = """
project('troupe', 'c')
executable('troupe', 'main.c')
executable('tests', 'broken.c')
"""
# Says that the packages named in $ABSENT are missing, and that every other one is there.
DPKG_QUERY = r"""
grep -oE '[a-z][a-z0-9+.-]+' tools/install_packages.sh | grep -vxE "$ABSENT" | sed 's/^/installed /'
"""


class Checkout:
    def __init__(self, folder):
        self.folder = folder
        self.root = folder / "my checkout"
        shutil.copytree(ROOT / "tools", self.root / "tools")
        shutil.copy(ROOT / "run", self.root)
        for name, text in {"main.c": PROGRAM, "broken.c": "?", "meson.build": MESON}.items():
            (self.root / name).write_text(text)
        self.apt_log = folder / "apt.log"
        self.apt_log.touch()
        self.script("dpkg-query", DPKG_QUERY)
        self.script("apt-get", f'echo "$*" >>"{self.apt_log}"; exit "$APT_STATUS"')
        self.script("sudo", 'exec "$@"')
        self.script("my checkout/tools/make_venv.sh", "")

    def script(self, name, text):
        (self.folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.folder / name).chmod(0o755)

    def run(self, *arguments, absent="", apt_status=0, stdin=""):
        path = f"{self.folder}:{ROOT / '.venv/bin'}:{os.environ['PATH']}"
        env = os.environ | {"PATH": path, "ABSENT": absent, "APT_STATUS": str(apt_status)}
        command = [self.root / "run", *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=env, input=stdin, capture_output=True, text=True
        )


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_serving_installs_and_builds_only_what_the_program_needs(checkout):
    first = checkout.run(absent="mold|catch2")
    assert (first.returncode, first.stdout) == (0, "[serve]")
    assert "Installing mold\n" in first.stderr
    assert checkout.apt_log.read_text().endswith("300 mold\n")

    again = checkout.run("pull", "a b", "", stdin="!")
    assert (again.returncode, again.stdout, again.stderr) == (7, "[pull][a b][]", "")


def test_a_failed_build_does_not_run_the_old_program(checkout):
    assert checkout.run("build").returncode == 0
    (checkout.root / "main.c").write_text("mistake")
    result = checkout.run()
    assert (result.returncode, result.stdout) == (1, "")
    assert "mistake" in result.stderr


@pytest.mark.parametrize(("absent", "cause"), [("catch2", "install catch2"), ("", "broken.c")])
def test_a_failed_set_up_or_build_still_ends_with_the_count(checkout, absent, cause):
    result = checkout.run("test", absent=absent, apt_status=100)
    assert result.returncode == 1
    assert result.stdout.splitlines()[-1] == "0 passed, 1 failed, 0 skipped"
    assert cause in result.stderr
