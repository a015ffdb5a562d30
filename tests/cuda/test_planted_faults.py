"""The operation suite notices faults in the kernels that the emulation runs."""

import shlex
import shutil
import subprocess

import pytest
from built import BUILD, PATIENCE_S, SANITIZED
from project import ROOT

# The kernel's file, the file to change, what is right, and the fault.
FAULTS = {
    "a removed barrier in attention": (
        "attention",
        "attention_tiles.cuh",
        "__syncthreads();  // The warps share one ring.",
        "",
    ),
    "a window that is one too long": (
        "attention",
        "attention_tiles.cuh",
        "age >= static_cast<unsigned>(args.window)",
        "age > static_cast<unsigned>(args.window)",
    ),
    "a removed barrier in the norm": ("rows", "rows.cu", "__syncthreads();", ""),
    "a copy that is one too long": ("rows", "rows.cu", "i < args.width", "i <= args.width"),
}
CASES = {
    "attention": "attention matches the reference*,a sliding window matches the reference*",
    "rows": "embedding and normalisation*,gathering copies*",
}

pytestmark = pytest.mark.skipif(SANITIZED, reason="it runs against the plain build")


def run_suite(tmp_path, kernel, name, right, wrong):
    kernels = tmp_path / "gpu/cuda/kernels"
    shutil.copytree(ROOT / "gpu/cuda/kernels", kernels)
    source = (kernels / name).read_text()
    assert source.count(right) == 1, "the kernel has changed: plant this fault anew"
    (kernels / name).write_text(source.replace(right, wrong))

    commands = ["ninja", "-C", BUILD, "-t", "commands", "-s", "tests/cuda/cuda-tests"]
    link = shlex.split(subprocess.check_output(commands, text=True))
    folders = [tmp_path, ROOT, ROOT / "tests/cuda/emulation/include"]
    flags = ["-std=c++20", "-O1", "-fno-strict-aliasing", *(f"-I{each}" for each in folders)]
    changed = tmp_path / "kernel.o"
    compile_kernel = [link[0], *flags, "-x", "c++", "-c", kernels / f"{kernel}.cu", "-o", changed]
    subprocess.run(compile_kernel, check=True)
    link[link.index(f"tests/cuda/libemulated-{kernel}.a")] = changed
    link[link.index("-o") + 1] = program = tmp_path / "cuda-tests"
    subprocess.run(link, cwd=BUILD, check=True)
    command = [program, "--abort", CASES[kernel]]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)


def test_the_suite_passes_without_a_fault(tmp_path):
    result = run_suite(tmp_path, "rows", "rows.cu", "__syncthreads();", "__syncthreads();")
    assert result.returncode == 0
    assert "All tests passed" in result.stdout


@pytest.mark.parametrize("fault", FAULTS)
def test_the_suite_finds(fault, tmp_path):
    result = run_suite(tmp_path, *FAULTS[fault])
    assert result.returncode != 0
    assert "FAILED" in result.stdout or "CUDA violation" in result.stderr
