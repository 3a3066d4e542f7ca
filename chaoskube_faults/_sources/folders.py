"""Finds the files, charts and kustomizations in a folder, at any depth and through symbolic links."""

import os
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from chaoskube_faults._inputs.documents import SUFFIXES

from . import charts, kustomizations


@dataclass
class Contents:
    files: list[Path] = field(default_factory=list)
    generators: list[Path] = field(default_factory=list)  # the folders that helm or kustomize reads
    skipped: list[str] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)  # with the cause


def is_generator(path: Path) -> bool:
    return charts.is_chart(path) or bool(kustomizations.file_in(path))


def contents_of(folder: Path) -> Contents:
    """Find each once, however many links lead to it. Hidden files and folders are left out."""
    found, seen, pending = Contents(), set(), deque([folder])
    while pending:
        path = pending.popleft()
        try:
            if (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                for entry in reversed(_visit(path, found, is_root=path == folder)):
                    # Links come last, so that a file goes by its own path.
                    (pending.append if entry.is_symlink() else pending.appendleft)(entry)
        except OSError as error:
            found.unreadable[path] = f"Cannot read {path}: {error.strerror}"
    return found


def _visit(path: Path, found: Contents, *, is_root: bool) -> list[Path]:
    """Add `path` to what was found, and return the entries to visit next."""
    if not path.is_dir():
        if path.suffix.lower() in ("", *SUFFIXES):
            path.stat()  # a broken link may have led to manifests
        if path.suffix.lower() in SUFFIXES and path.is_file():
            found.files.append(path)
        elif path.name.lower().endswith(charts.ARCHIVES):
            found.skipped.append(f"{path} (an archive is read only if you name it)")
        return []
    if not is_root and path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve()):
        found.skipped.append(f"{path} (a link to a folder above it)")
        return []
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    if is_generator(path):
        found.generators.append(path)
        return []
    return entries
