"""Ties a proxy to its fault's record, so that the fault ends whatever becomes of the runner."""

import threading
import time
from collections.abc import Callable
from typing import Protocol

from .kube import CLUSTER_ROLES, Api, ApiError, Json, tolerating
from .objects import is_terminating
from .record import SILENCE_SECONDS, Record, heartbeat_of, pending_proxies, release, scene_name
from .undo import NotYet, run_steps
from .view import RETRY_SECONDS, Query, View

ON_TIME = "its duration ran out"
ASKED = "someone ran cleanup, or deleted its record"
SILENT = "the runner's heartbeat stopped"
_TERMINATED = "its proxy pod was told to stop"
KILLED = "its proxy was killed"


class Guarded(Protocol):
    def arm(self, rules: Json) -> None: ...
    def change(self, rules: Json) -> None: ...
    def disturbance(self) -> str | None: ...
    def lift(self, rules: Json) -> list[str]: ...
    def drain(self) -> None: ...
    def emit(self, event: str, **fields: object) -> None: ...


class Guardian:
    def __init__(self, api: Api, name: str, index: int, fault: Guarded) -> None:
        self._api = api
        self._name = name
        self._index = index
        self._fault = fault
        self.terminated = threading.Event()

    def run(self) -> None:
        # The service account's binding may take a moment to count, or the API server may be away.
        if not (owner := self._persist(lambda: self._api.find(CLUSTER_ROLES.at(name=self._name)))):
            return
        self._record = Record.of(owner)
        try:
            # A fault is armed only once its proxies run, so one that finds it armed replaces a dead one.
            reason = KILLED if pending_proxies(owner) else self._serve()
        except (OSError, ValueError, ApiError) as error:
            reason = f"its proxy failed: {error}"
        self._end(reason)

    def _serve(self) -> str:
        rules, beat = None, None
        heard = deadline = time.monotonic()
        with View(self._api, Query.named(CLUSTER_ROLES, self._name)) as view:
            self._fault.emit("ready")
            for (owners,) in view.states(float("inf"), tick=0.1):
                if not owners or is_terminating(owners[0]):
                    return ASKED
                if self.terminated.is_set():
                    return _TERMINATED
                now = time.monotonic()  # only our own clock is used: the runner's may differ
                if (latest := heartbeat_of(owners[0])) != beat:
                    beat, heard, deadline = latest, now, now + latest["left"]
                    self._record = Record.of(owners[0])
                if now - heard > SILENCE_SECONDS:
                    return SILENT
                if now >= deadline and beat and beat["counting"]:
                    return ON_TIME
                if pending_proxies(owners[0]) and self._record.rules != rules:
                    (self._fault.arm if rules is None else self._fault.change)(self._record.rules)
                    rules = self._record.rules
                    self._fault.emit("armed", revision=rules.get("revision", 0))
                if rules is not None and (disturbance := self._fault.disturbance()):
                    return disturbance
        raise AssertionError("an endless wait ended")

    def _end(self, reason: str) -> None:
        self._fault.emit("ending", reason=reason)
        notes = set(self._fault.lift(self._record.rules))  # first, because it needs no API server
        if reason == SILENT:
            self._persist(lambda: self._delete(CLUSTER_ROLES.at(name=scene_name(self._record.run))))
        self._persist(lambda: self._delete(self._record.path))
        undone = self._persist(lambda: self._undo(notes))
        self._fault.drain()
        self._fault.emit("ended", notes=sorted(notes))
        if undone:
            self._persist(lambda: release(self._api, self._record, self._index))

    def _undo(self, notes: set[str]) -> bool:
        run_steps(self._api, self._record.undo, notes)
        return True

    def _delete(self, path: str) -> None:
        with tolerating(401, 403):  # our permissions went with the owner
            self._api.delete(path)

    def _persist[T](self, attempt: Callable[[], T]) -> T | None:
        """Try until it works. A pod that must stop gives up once it has lost its access: a successor goes on."""
        while True:
            try:
                return attempt()
            except (ApiError, NotYet) as error:
                self._fault.emit("retrying", error=str(error))
                if self.terminated.is_set() and isinstance(error, ApiError) and error.status in (401, 403):
                    return None
                time.sleep(RETRY_SECONDS)
