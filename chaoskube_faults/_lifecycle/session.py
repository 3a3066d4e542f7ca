"""One run's state in this process. The control starts a session for each experiment; without it there is just one."""

import atexit
import itertools
import secrets
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from chaoskube_faults._cluster import Json, record

from . import log
from .watchdog import Watchdog

if TYPE_CHECKING:
    from .fault import Fault
    from .scene import Scene


class Session:
    def __init__(self) -> None:
        self.id = secrets.token_hex(4)
        self.started = time.time()
        self.controlled = False
        self.folders: list[Path] = []  # where manifests are looked for
        self.upcoming: list[Json] = []  # objects that the run creates before its faults
        self.step = ""
        self.namespaces: list[str] = []
        self.faults: list[Fault] = []
        self.scene: Scene | None = None
        self.closed_to_faults: str | None = None  # why, once a facilitator or an abort condition has lifted them
        self.watchdog = Watchdog(self.id)
        self.lock = threading.RLock()
        self.last = threading.local()  # what each thread's latest activity has to add to the journal
        self._numbers = itertools.count(1)

    def new_name(self) -> str:
        return f"{record.MANAGER}-{self.id}-{next(self._numbers)}"

    def in_force(self) -> list["Fault"]:
        return [fault for fault in self.faults if fault.in_force]

    def lift(self, faults: Sequence["Fault"] | None = None, *, because: str | None = None) -> None:
        """End faults at the same time. With `because`, they count as having ended early."""
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda fault: fault.stop(because), self.faults if faults is None else faults))

    def abort(self, because: str) -> None:
        self.closed_to_faults = because
        self.lift(because=because)

    def close(self) -> list[str]:
        """Undo everything, and return what is left."""
        self.lift()
        left = [line for fault in self.faults for line in fault.stop()]
        left += self.scene.remove() if self.scene else []
        self.watchdog.dismiss()
        return left


_current = Session()


def current() -> Session:
    return _current


def begin() -> Session:
    global _current
    _current.close()
    _current = Session()
    return _current


@atexit.register
def _close_at_exit() -> None:
    """For a run without our control. Python starts no thread while it exits, so the watchdog does the work."""
    if any(not fault.stopped for fault in _current.faults) or _current.scene:
        for line in _current.watchdog.call():
            log.error("Left behind: %s", line)
