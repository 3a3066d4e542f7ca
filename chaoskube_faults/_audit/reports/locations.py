"""Finds the file in the repository that an alert points at. GitHub rejects a whole SARIF file if one alert has none."""

import os
from functools import cache
from pathlib import Path
from urllib.parse import quote

from chaoskube_faults._sources import STDIN, files, folders

_NO_FILE = "no-file"


class Checkout:
    """The git checkout around the working directory, or else that directory."""

    def __init__(self) -> None:
        here = Path.cwd()
        self._root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
        self._find = cache(self._find_file)

    def locate(self, file: str | None, line: int | None) -> tuple[str, int | None]:
        """Return a URI that is relative to the repository, and the line if it is a line of that file."""
        uri, is_same_file = self._find(file)
        return uri, line if is_same_file else None

    def _find_file(self, file: str | None) -> tuple[str, bool]:
        # Standard input leads to a file if the shell redirected it from one.
        path = Path(os.path.realpath("/dev/stdin" if file == files.name_of(STDIN) else file)) if file else None
        if not path or not path.is_relative_to(self._root):
            return self._uri(self._fallback()), False
        nearest = self._nearest_file(path)
        return self._uri(nearest), nearest == path

    def _nearest_file(self, path: Path) -> Path:
        """Return the path itself, or the archive, chart or kustomization that it is a part of."""
        for place in (path, *path.parents):
            if not place.is_relative_to(self._root):
                break
            for candidate in (place, place / "Chart.yaml", *(place / name for name in folders.KUSTOMIZATION_NAMES)):
                if os.path.isfile(candidate):  # noqa: PTH113 - Path.is_file raises in a folder that cannot be read
                    return candidate
        return path  # `report` may run without a checkout

    def _fallback(self) -> Path:
        """For a pipe, a cluster or a file outside the repository, return the workflow that ran the audit."""
        workflow = os.environ.get("GITHUB_WORKFLOW_REF", "").partition("@")[0].split("/", 2)[2:]  # after owner/name
        candidates = [*(self._root / name for name in workflow), *sorted(self._root.glob("README*"))]
        return next(filter(Path.is_file, candidates), self._root / _NO_FILE)

    def _uri(self, path: Path) -> str:
        return quote(os.fsencode(path.relative_to(self._root).as_posix()))
