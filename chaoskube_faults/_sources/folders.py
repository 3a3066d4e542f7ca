"""Finds the files, charts and kustomizations in a folder, at any depth and through symbolic links."""

import os
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import SUFFIXES

from .repository import Repository

ARCHIVES = (".tgz", ".tar.gz")
KUSTOMIZATION_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


@dataclass
class Contents:
    files: list[Path] = field(default_factory=list)
    kustomizations: list[Path] = field(default_factory=list)
    charts: list[Path] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)  # with the cause


def is_chart(path: Path) -> bool:
    return (path / "Chart.yaml").is_file() or path.name.lower().endswith(ARCHIVES)


def kustomization_in(folder: Path) -> Path | None:
    return next((folder / name for name in KUSTOMIZATION_NAMES if (folder / name).is_file()), None)


def contents_of(
    folder: Path,
    repository: Repository,
    *,
    enters: Callable[[Path], bool] = lambda _: True,
    suffixes: tuple[str, ...] = SUFFIXES,
) -> Contents:
    """Find each once, however many links lead to it. Hidden and excluded paths are left out."""
    found, seen, pending = Contents(), set(), deque([folder])
    while pending:
        path = pending.popleft()
        try:
            if (real := os.path.realpath(path)) in seen or repository.excludes(path):
                continue
            seen.add(real)
            if not path.is_dir():
                _add_file(path, found, repository, suffixes)
            elif path != folder and path.is_symlink() and path.parent.resolve().is_relative_to(real):
                found.skipped.append(f"{path} (a link to a folder above it)")
            else:
                repository.checked(path)
                entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
                if kustomization_in(path):
                    found.kustomizations.append(path)
                elif is_chart(path):
                    found.charts.append(path)
                for entry in reversed(entries if path == folder or enters(path) else []):
                    # Links come last, so that a file goes by its own path.
                    (pending.append if entry.is_symlink() else pending.appendleft)(entry)
        except OSError as error:
            found.unreadable[path] = f"Cannot read {path}: {error.strerror}"
        except Refused as error:
            found.unreadable[path] = str(error)
    return found


def _add_file(path: Path, found: Contents, repository: Repository, suffixes: tuple[str, ...]) -> None:
    if path.suffix.lower() in ("", *suffixes):
        path.stat()  # a broken link may have led to manifests
    if path.suffix.lower() in suffixes and path.is_file():
        if path.is_symlink():
            repository.checked(path)
        found.files.append(path)
    elif path.name.lower().endswith(ARCHIVES):
        found.skipped.append(f"{path} (an archive is read only if you name it)")
