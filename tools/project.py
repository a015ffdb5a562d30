"""Where the checkout and its source files are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CPP_SUFFIXES = (".cpp", ".hpp", ".h", ".cu", ".cuh")


def source_files(*suffixes: str, root: Path = ROOT) -> list[Path]:
    """Relative to `root`, without hidden and build folders. Needs no git."""
    found: list[Path] = []
    for folder, children, names in os.walk(root):
        relative = Path(folder).relative_to(root)
        skipped = (".",) if relative.parts else (".", "build")
        children[:] = [child for child in children if not child.startswith(skipped)]
        found += [relative / name for name in names if name.endswith(suffixes)]
    return sorted(found)
