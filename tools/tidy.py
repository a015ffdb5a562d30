"""Runs clang-tidy on each compiled file, unless it was clean and nothing it reads has changed.

A clean result is kept under a hash of the tool, its settings, the flags and the file, and lists the
hash of every header that clang read. The cache is outside the checkout, so clones share it.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from project import CPP_SUFFIXES, ROOT, source_files

TIDY = ["clang-tidy-19", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]
MAX_JOBS = 8  # Each may take over a gigabyte.
# Its sources are checked where the emulation builds them, which needs no toolkit.
SECOND_BUILD = "gpu/cuda/libcuda-host.a.p/"


class Tidy:
    def __init__(self, root: Path, cache: Path) -> None:
        self.root = root
        self.build = root / "build"
        self.cache = cache
        self.hashes: dict[Path, str] = {}
        # Hashed first, so that an edit made during the run is never recorded as clean.
        for file in source_files(*CPP_SUFFIXES, root=root):
            self.hash_of(root / file)
        version = subprocess.check_output([TIDY[0], "--version"], text=True)
        configs = [self.hash_of(root / file) for file in source_files(".clang-tidy", root=root)]
        self.settings = [TIDY, re.findall(r"version (\S+)", version), configs]

    def hash_of(self, file: Path) -> str:
        file = file.resolve()
        if file not in self.hashes:
            # A unity file names its sources by their full paths.
            content = file.read_bytes().replace(bytes(self.root), b"") if file.is_file() else None
            self.hashes[file] = "" if content is None else hashlib.sha256(content).hexdigest()
        return self.hashes[file]

    def commands(self) -> dict[str, list[str]]:
        """By file, as the build folder names it. A file may be built in several ways."""
        sources = {self.root / file for file in source_files(".cpp", root=self.root)}
        commands: dict[str, list[str]] = {}
        for entry in json.loads((self.build / "compile_commands.json").read_text()):
            if entry["file"].startswith(SECOND_BUILD):
                continue
            file = (self.build / entry["file"]).resolve()
            if file in sources or file.match("*-unity*.cpp"):
                command = entry["command"].replace(str(self.root), "")
                commands.setdefault(entry["file"], []).append(command)
        return commands

    def is_still_clean(self, entry: Path) -> bool:
        try:
            headers: dict[str, str] = json.loads(entry.read_text())
        except (OSError, ValueError):
            return False
        return all(self.hash_of(self.build / name) == known for name, known in headers.items())

    def check(self, file: str, commands: list[str]) -> str:
        """Returns "cached", "clean" or "faulty", and prints the findings."""
        key = json.dumps([self.settings, commands, self.hash_of(self.build / file)])
        entry = self.cache / hashlib.sha256(key.encode()).hexdigest()
        if self.is_still_clean(entry):
            return "cached"
        with tempfile.TemporaryDirectory() as folder:
            depfile = Path(folder, "depfile")
            command = [*TIDY, "-p", ".", f"--extra-arg=-Wp,-MD,{depfile}", file]
            result = subprocess.run(command, cwd=self.build, capture_output=True, text=True)
            if result.returncode != 0:
                print(f"{file}:\n{result.stdout or result.stderr}", flush=True)
                return "faulty"
            names = parse_depfile(depfile.read_text())
        headers = [name.removeprefix(f"{self.build}/") for name in names]
        self.cache.mkdir(parents=True, exist_ok=True)
        entry.write_text(json.dumps({name: self.hash_of(self.build / name) for name in headers}))
        return "clean"


def parse_depfile(text: str) -> list[str]:
    words = re.findall(r"(?:\\.|[^\s\\])+", text.partition(": ")[2])
    return [re.sub(r"\\(.)", r"\1", word) for word in words]


def main() -> int:
    root = Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    tidy = Tidy(root, caches / "troupe" / "clang-tidy")
    commands = tidy.commands()
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MAX_JOBS)) as pool:
        results = list(pool.map(tidy.check, commands.keys(), commands.values()))
    print(", ".join(f"{results.count(kind)} {kind}" for kind in ("cached", "clean", "faulty")))
    return 1 if "faulty" in results or not results else 0


if __name__ == "__main__":
    sys.exit(main())
