"""Ties a proxy to its fault's record, so that the fault ends whatever becomes of the runner."""

import socket
import threading
import time
from collections.abc import Callable
from typing import Protocol

from chaoskube_shared.kube import CLUSTER_ROLES, Api, ApiError, Json, tolerating
from chaoskube_shared.lines import ASKED, KILLED, ON_TIME, SILENT, TERMINATED, EndReason, Line
from chaoskube_shared.objects import annotations_of, is_terminating
from chaoskube_shared.record import (
    SERVING,
    Heartbeat,
    Record,
    fixtures_record_name,
    pending_proxies,
    release,
)
from chaoskube_shared.stored import Fields
from chaoskube_shared.undo import NotYet, take_steps
from chaoskube_shared.view import RETRY_SECONDS, Query, View

_HAND_OVER_SECONDS = 20
_HANDED_OVER = EndReason("its successor has taken over")
_LEFT_OUT = EndReason("the fault goes on without its node")


class WatchedFault(Protocol):
    hands_over: bool

    def arm(self, rules: Fields) -> None: ...
    def change(self, rules: Fields) -> None: ...
    def disturbance(self) -> EndReason | None: ...
    def lift(self, rules: Fields) -> list[str]: ...
    def drain(self) -> None: ...
    def emit(self, line: Line) -> None: ...


class RecordWatcher:
    def __init__(self, api: Api, name: str, index: int, fault: WatchedFault) -> None:
        self._api = api
        self._name = name
        self._index = index
        self._fault = fault
        self.terminated = threading.Event()

    def run(self) -> None:
        # The service account's binding may take a moment to count, or the API server may be away.
        if not (record_role := self._persist(lambda: self._api.find(CLUSTER_ROLES.at(name=self._name)))):
            return
        self._record = Record.of(record_role)
        try:
            # A fault is armed only once its proxies run, so one that finds it armed replaces a dead one.
            reason = KILLED if pending_proxies(record_role) and not self._fault.hands_over else self._serve()
        except (OSError, ValueError, ApiError) as error:
            reason = EndReason(f"its proxy failed: {error}")
        if self._is_left_out:
            self._withdraw()
        elif reason == _HANDED_OVER:
            self._fault.lift(self._rules)
            self._fault.drain()
        else:
            self._end(reason)

    @property
    def _rules(self) -> Fields:
        return self._record.rules | (self._record.proxy.variant_of(self._index).rules if self._record.proxy else {})

    @property
    def _is_left_out(self) -> bool:
        return bool(self._record.proxy and self._index in self._record.proxy.left_out)

    def _serve(self) -> EndReason:
        rules, beat = None, None
        heard = deadline = wanted_at = time.monotonic()
        with View(self._api, Query.named(CLUSTER_ROLES, self._name)) as view:
            self._fault.emit(Line("ready"))
            for (record_roles,) in view.states(float("inf"), tick=0.1):
                if not record_roles or is_terminating(record_roles[0]):
                    return ASKED
                if (latest := Heartbeat.of(record_roles[0])) != beat:
                    self._record = Record.of(record_roles[0])
                if self._is_left_out:  # before all else, since the runner stops such a proxy next
                    return _LEFT_OUT
                now = time.monotonic()  # only our own clock is used: the runner's may differ
                if not self.terminated.is_set():
                    wanted_at = now
                elif not self._fault.hands_over:
                    return TERMINATED
                elif self._has_successor(record_roles[0]) or now - wanted_at > _HAND_OVER_SECONDS:
                    return _HANDED_OVER
                if latest != beat:
                    beat, heard, deadline = latest, now, now + latest.left
                if now - heard > latest.silence:
                    return SILENT
                if now >= deadline and beat and beat.counting:
                    return ON_TIME
                if pending_proxies(record_roles[0]) and self._rules != rules:
                    (self._fault.arm if rules is None else self._fault.change)(self._rules)
                    rules = self._rules
                    self._fault.emit(Line("armed", revision=rules.get("revision", 0)))
                    if self._fault.hands_over:
                        serving = {"metadata": {"annotations": {SERVING: socket.gethostname()}}}
                        self._api.patch(self._record.path, serving)
                if rules is not None and (disturbance := self._fault.disturbance()):
                    return disturbance
        raise AssertionError("an endless wait ended")

    def _withdraw(self) -> None:
        record_role = self._persist(lambda: self._api.find(self._record.path))
        if record_role and self._index in pending_proxies(record_role):
            self._fault.lift(self._rules)
            self._fault.drain()
            self._persist(lambda: release(self._api, self._record, self._index))

    def _has_successor(self, record_role: Json) -> bool:
        return annotations_of(record_role).get(SERVING) != socket.gethostname()

    def _end(self, reason: EndReason) -> None:
        self._fault.emit(Line("ending", reason=reason))
        notes: set[str] = set()
        try:
            notes.update(self._fault.lift(self._rules))  # first, because it needs no API server
        finally:  # if that fails, its successor tries again, and the rest need not wait for it
            if reason == SILENT:
                self._persist(lambda: self._delete(CLUSTER_ROLES.at(name=fixtures_record_name(self._record.run))))
            self._persist(lambda: self._delete(self._record.path))
            undone = self._persist(lambda: self._undo(notes))
        self._fault.drain()
        self._fault.emit(Line("ended", notes=sorted(notes)))
        if undone:
            self._persist(lambda: release(self._api, self._record, self._index))

    def _undo(self, notes: set[str]) -> bool:
        """Take the undo steps. Return false if a newer release must finish the work."""
        take_steps(self._api, self._record.undo, notes)
        return not self._record.beyond_us

    def _delete(self, path: str) -> None:
        with tolerating(401, 403):  # our permissions went with the record
            self._api.delete(path)

    def _persist[T](self, attempt: Callable[[], T]) -> T | None:
        """Try until it works. A pod that must stop gives up once it has lost its access: a successor goes on."""
        while True:
            try:
                return attempt()
            except (ApiError, NotYet) as error:
                self._fault.emit(Line("retrying", error=str(error)))
                if self.terminated.is_set() and isinstance(error, ApiError) and error.status in (401, 403):
                    return None
                time.sleep(RETRY_SECONDS)
