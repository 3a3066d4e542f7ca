"""Holds the observers of one run. Each is found by its class and by a key that says what it watches."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Protocol, runtime_checkable

from chaoskube_faults._kube import record

from .observer import Observer

SERVED_SECONDS = 5


@runtime_checkable
class _SendsRequests(Protocol):
    def summary(self, since: float | None, until: float) -> Any: ...


class RunObservers:
    def __init__(self) -> None:
        self._running: dict[tuple[type, Hashable], Observer] = {}
        self._starting: dict[tuple[type, Hashable], threading.Lock] = {}

    def __iter__(self) -> Iterator[Observer]:
        return iter(list(self._running.values()))

    def __len__(self) -> int:
        return len(self._running)

    def find[Found: Observer](self, kind: type[Found], key: Hashable) -> Found | None:
        found = self._running.get((kind, key))
        return found if isinstance(found, kind) else None

    def find_or_start[Found: Observer](self, kind: type[Found], key: Hashable, start: Callable[[], Found]) -> Found:
        """Return the observer for `key`. If there is none yet, one thread calls `start`, and any others wait."""
        with self._starting.setdefault((kind, key), threading.Lock()):
            return self.find(kind, key) or self.add(key, start())

    def add[Found: Observer](self, key: Hashable, observer: Found) -> Found:
        self._running[type(observer), key] = observer
        return observer

    def remove(self, observer: Observer) -> None:
        """Forget an observer. The caller stops it."""
        for key, found in list(self._running.items()):
            if found is observer:
                del self._running[key]

    def served(self) -> list[record.RequestCounts]:
        """Count the requests that each traffic client has sent in the last few seconds."""
        now, found = time.time(), []
        for observer in self:
            if observer.subject and isinstance(observer, _SendsRequests):
                (ns, title), seen = observer.subject, observer.summary(now - SERVED_SECONDS, now)
                commonest = max(seen.failures, key=seen.failures.get, default="")
                found.append(
                    record.RequestCounts(
                        ns=ns,
                        service=title.rpartition("/")[2],
                        requests=seen.requests,
                        failed=seen.failed,
                        commonest_failure=commonest.partition(" for ")[0],  # without its path
                    )
                )
        return found
