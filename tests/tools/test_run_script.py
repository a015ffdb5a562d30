"""./run in a small checkout of its own, with stand-ins for the package manager."""

import os
import shutil
import subprocess

import pytest
from project import ROOT

PROGRAM = """
#include <stdio.h>
int main(int argc, char** argv) {
#ifdef WITH_CUDA
  printf("cuda");
#endif
  for (int i = 1; i < argc; ++i) printf("[%s]", argv[i]);
  return getchar() == '!' ? 7 : 0;
}
"""
MESON = """
project('troupe', 'c')
executable('troupe', 'main.c', c_args: get_option('cuda') ? '-DWITH_CUDA' : [])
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
        shutil.copy(ROOT / "meson_options.txt", self.root)
        for name, text in {"main.c": PROGRAM, "broken.c": "?", "meson.build": MESON}.items():
            (self.root / name).write_text(text)
        self.apt_log = folder / "apt.log"
        self.apt_log.touch()
        self.script("dpkg-query", DPKG_QUERY)
        self.script("apt-get", f'echo "$*" >>"{self.apt_log}"; exit "$APT_STATUS"')
        self.script("sudo", 'exec "$@"')
        self.script("my checkout/tools/make_venv.sh", "")
        self.set_gpu(False)

    def set_gpu(self, present):
        listing = (
            "echo 'GPU 0: NVIDIA A800 (UUID: GPU-1)'" if present else "echo No devices; exit 6"
        )
        self.script("nvidia-smi", listing)

    def set_toolkit(self, version, headers="include", libraries="lib64", says=""):
        """`says` is what its nvcc prints for --dryrun."""
        toolkit = self.folder / "cuda"
        files = ["bin/nvcc", f"{libraries}/libcudart_static.a"]
        for name in [*files, f"{headers}/cuda_runtime_api.h", f"{headers}/cublasLt.h"]:
            (toolkit / name).parent.mkdir(parents=True, exist_ok=True)
            (toolkit / name).touch()
        release = f"Cuda compilation tools, release {version}, V{version}.1"
        self.script("cuda/bin/nvcc", f"echo '{release}'; cat >&2 <<'END'\n{says}\nEND")
        return toolkit

    def script(self, name, text):
        (self.folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.folder / name).chmod(0o755)

    def run(self, *arguments, absent="", apt_status=0, stdin="", cuda="auto"):
        path = f"{self.folder}:{ROOT / '.venv/bin'}:{os.environ['PATH']}"
        env = os.environ | {"PATH": path, "ABSENT": absent, "APT_STATUS": str(apt_status)}
        env |= {"CUDA_HOME": str(self.folder / "cuda"), "TROUPE_CUDA": cuda}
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


def test_cuda_is_built_while_there_are_a_gpu_and_a_toolkit(checkout):
    checkout.set_toolkit("12.2")
    assert checkout.run().stdout == "[serve]"
    checkout.set_gpu(True)
    assert checkout.run().stdout == "cuda[serve]"
    assert checkout.run().stderr == ""
    assert checkout.run(cuda="0").stdout == "[serve]"

    checkout.set_toolkit("11.8")
    result = checkout.run()
    assert result.stdout == "[serve]"
    assert "has an NVIDIA GPU, but Troupe is built for the CPU alone" in result.stderr
    assert "is CUDA 11.8, and Troupe needs 12.0 or newer" in result.stderr

    checkout.set_toolkit("13.0")
    checkout.set_gpu(False)
    assert checkout.run(cuda="1").stdout == "cuda[serve]"
    assert checkout.run().stdout == "[serve]"


@pytest.mark.parametrize(
    ("arguments", "cuda", "cause"),
    [
        ([], "1", "TROUPE_CUDA is 1, but"),
        ([], "yes", "must be 0, 1 or auto"),
        (["gpu-check"], "auto", "needs the CUDA toolkit"),
    ],
)
def test_cuda_that_cannot_be_had_is_an_error_when_asked_for(checkout, arguments, cuda, cause):
    checkout.set_toolkit("11.8")
    result = checkout.run(*arguments, cuda=cuda)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("headers", "libraries", "says"),
    [
        ("include", "lib/x86_64-linux-gnu", "#$ INCLUDES=\n#$ LIBRARIES=  -L@/lib/stubs"),
        ("a b/include", "a b/lib", '#$ INCLUDES="-I@/a b/include"\n#$ LIBRARIES= "-L@/a b/lib"'),
        (
            "t/include",
            "t/lib",
            "#$ INCLUDES=-I@/t/include\n#$ LIBRARIES= -L@/t/lib/stubs -L@/t/lib",
        ),
    ],
)
def test_a_toolkit_is_found_in_each_layout(checkout, headers, libraries, says):
    home = checkout.folder / "cuda"
    checkout.set_toolkit("12.4", headers, libraries, says.replace("@", str(home)))

    def find():
        env = os.environ | {"CUDA_HOME": str(home)}
        return subprocess.run(ROOT / "tools/find_cuda.sh", env=env, capture_output=True, text=True)

    found = [home / "bin/nvcc", "12.4", home / headers, home / libraries]
    assert find().stdout.splitlines() == list(map(str, found))
    (home / headers / "cublasLt.h").unlink()
    assert find().returncode == 1
    assert "lacks" in find().stdout
