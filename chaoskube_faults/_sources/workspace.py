"""What one reading shares between its threads: the options, the repository, a temporary folder and finished work."""

import os
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Self, cast

from .options import ReadOptions
from .repository import Repository

_THREADS = min(8, (os.cpu_count() or 1) + 1)


class Workspace:
    def __init__(self, repository: Repository, options: ReadOptions) -> None:
        self.repository = repository
        self.options = options
        self._results: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def __enter__(self) -> Self:
        self._temporary = tempfile.TemporaryDirectory(prefix="chaoskube-faults-")
        return self

    def __exit__(self, *_: object) -> None:
        self._temporary.cleanup()

    @cached_property
    def _folder(self) -> Path:
        return Path(self._temporary.name).resolve()

    def new_folder(self) -> Path:
        """Return a folder that only this user can read, and that is removed when the reading ends."""
        return Path(tempfile.mkdtemp(dir=self._folder))

    def once[T](self, key: Hashable, make: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._results:
                self._results[key] = make()
            return cast(T, self._results[key])


def side_by_side[T, R](work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Return the results in the order of the items."""
    if len(listed := list(items)) < 2:
        return list(map(work, listed))
    from concurrent.futures import ThreadPoolExecutor  # a single file does not need it

    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(work, listed))
