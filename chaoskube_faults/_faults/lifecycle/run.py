"""All that one run has in this process. Several runs can go on at once, each in a thread of its own.

Chaos Toolkit hands an activity nothing but its configuration, so the control puts the run's id there. Activities that
are called with no control, or from plain Python, share one default run.
"""

import atexit
import itertools
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

from chaoskube_faults._faults import log
from chaoskube_faults._faults.records import inventory
from chaoskube_faults._faults.records.progress import ClusterAccess, Progress
from chaoskube_faults._faults.steering import requests
from chaoskube_faults._faults.steering.pacing import Pacing
from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube import Json, objects, record

from .fault import BY_FACILITATOR, Fault
from .fixtures import Fixtures
from .observer import Observer
from .plan import Plan

MAX_FAULTS = 20
TOO_MANY_FAULTS = f"A run may have {MAX_FAULTS} faults in force at once."
RUN_KEY = "_chaoskube_run"
STOP_BUTTON = "someone ran cleanup"
SERVED_SECONDS = 5
_DEFAULT = ""


class TriggeredChange(NamedTuple):
    """What a trigger did to a workload on purpose. It is not undone."""

    ns: str
    title: str
    trigger: str
    text: str


@runtime_checkable
class _SendsRequests(Protocol):
    def summary(self, since: float | None, until: float) -> Any: ...


class Run(Progress):
    _open: ClassVar[dict[str, "Run"]] = {}

    def __init__(self, folders: Sequence[Path] = (), pacing: Pacing | None = None) -> None:
        super().__init__(pacing or Pacing())
        self.started = time.time()
        self.thread = threading.current_thread()  # the one that runs its method
        self.supervisor: object = None  # our control's, which knows more than this layer does
        self.folders = list(folders)  # where manifests are looked for
        self.upcoming_act = ""  # it begins with the next step that is played
        self.repeating = False  # the present step has been played before
        self.touches_nothing = False  # it is a dry run
        self.upcoming: list[Json] = []  # objects that the run creates before its faults
        self.faults: list[Fault] = []
        self.changes: list[TriggeredChange] = []
        self.observers: dict[str, Observer] = {}
        self.starting_observers: dict[str, threading.Lock] = {}
        self.method_began: float | None = None
        self.acted_at: float | None = None  # when the latest action ended, and later by each pause since
        self.drains = False  # its method drains a node
        self.remembered: dict[str, set[str]] = {}  # what a probe saw first, to compare with later
        self.last = threading.local()  # what each thread's latest activity has to add to the journal
        self._fixtures: Fixtures | None = None
        self._numbers = itertools.count(1)

    @classmethod
    def of(cls, configuration: Mapping[str, Any] | None = None) -> "Run":
        key = (configuration or {}).get(RUN_KEY, _DEFAULT)
        return cls._open.get(key) or cls._open.setdefault(_DEFAULT, cls())

    @classmethod
    def in_this_thread(cls) -> list["Run"]:
        return [run for run in list(cls._open.values()) if run.thread is threading.current_thread()]

    def adopt(self, configuration: dict[str, Any]) -> None:
        """Make the activities that get this configuration part of this run, until it is closed."""
        self._open[self.id], self.thread = self, threading.current_thread()
        configuration[RUN_KEY] = self.id

    def new_name(self) -> str:
        return f"{objects.MANAGER}-{self.id}-{next(self._numbers)}"

    def fixtures(self, access: ClusterAccess) -> Fixtures:
        with self.lock:
            self._fixtures = self._fixtures or Fixtures(access)
            return self._fixtures

    def counts_from(self) -> float:
        """When a probe's limit begins: where the action before it ended, however long other probes have waited."""
        in_turn = threading.current_thread() is self.thread
        return self.acted_at if self.acted_at and in_turn else time.time()

    def changed(self, ns: str, title: str, trigger: str, text: str) -> None:
        self.changes.append(TriggeredChange(ns, title, trigger, text))

    def in_force(self) -> list[Fault]:
        return [fault for fault in self.faults if fault.in_force]

    def passes_over(self, probe_needs_pod: bool) -> bool:
        """In a dry run, a probe must not start a pod, nor wait for what was never made or done."""
        return self.touches_nothing and (probe_needs_pod or bool(self.upcoming) or self.method_began is not None)

    def is_stopped(self) -> bool:
        if self.pacing.is_interactive and self._fixtures and self._fixtures.is_deleted:
            self.closed_to_faults = self.closed_to_faults or STOP_BUTTON
        return bool(self.closed_to_faults)

    def served(self) -> list[record.RequestCounts]:
        now, found = time.time(), []
        for observer in list(self.observers.values()):
            if observer.subject and isinstance(observer, _SendsRequests):
                (ns, title), seen = observer.subject, observer.summary(now - SERVED_SECONDS, now)
                service = title.rpartition("/")[2]
                found.append(record.RequestCounts(ns=ns, service=service, requests=seen.requests, failed=seen.failed))
        return found

    def handle(self, name: str, request: requests.RunRequest) -> str:
        fault = next((fault for fault in self.in_force() if fault.result["name"] == name), None)
        if request.kind == requests.STOP:
            self.closed_to_faults = self.closed_to_faults or STOP_BUTTON
            return "It stops."
        if request.kind == requests.NOTE and self.controlled:
            self.steering_log.note(request.fields.get("text", ""), request.fields.get("mark", ""), request.by)
            return "Noted."
        if request.kind == requests.NOTE:
            raise Refused("That experiment does not list our control, so it has no timeline to keep a note on.")
        if request.kind != requests.ADJUST:
            raise Refused(f"The runner's release does not know the request {request.kind}.")
        if not fault or not fault.adjuster:
            raise Refused(f"{name} is not in force.")
        return fault.adjuster.adjust(dict(request.fields), request.by)

    def inject(self, access: ClusterAccess, action: str, plan: Plan) -> Fault:
        if len(self.in_force()) >= MAX_FAULTS:
            raise Refused(TOO_MANY_FAULTS)
        # One that ran out by itself may still be undoing, and would count as a conflict.
        self.lift([fault for fault in self.faults if fault.result["ended"]])
        inventory.sweep(access.api)
        inventory.check_conflicts(access.api, plan.mechanism.location.name, plan.exclusive)
        fault = Fault(access, action, plan)
        fault.installation.check()
        self.faults.append(fault)
        fault.inject()
        return fault

    def lift(self, faults: Sequence[Fault] | None = None, *, because: str | None = None) -> None:
        """End faults at the same time. With `because`, they count as having ended early."""
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda fault: fault.stop(because), self.faults if faults is None else faults))

    def lift_and_go_on(self, faults: Sequence[Fault]) -> None:
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda fault: fault.stop(on_purpose=BY_FACILITATOR), faults))

    def abort(self, because: str) -> None:
        self.closed_to_faults = because
        self.lift(because=because)

    def close(self) -> list[str]:
        """Undo everything, and return what is left."""
        self.lift()
        left = [line for fault in self.faults for line in fault.stop()]
        removals = [observer.stop for observer in self.observers.values()]
        if self._fixtures:
            removals.append(self._fixtures.remove)
        with ThreadPoolExecutor(16) as pool:
            left += [line for lines in pool.map(lambda remove: remove(), removals) for line in lines]
        self.watchdog.dismiss()
        for key in (self.id, _DEFAULT):
            if self._open.get(key) is self:
                del self._open[key]
        return left

    @classmethod
    def close_at_exit(cls) -> None:
        """For a run without our control. Python starts no thread while it exits, so the watchdog does the work."""
        for run in list(cls._open.values()):
            if any(not fault.stopped for fault in run.faults) or run._fixtures or run.observers:
                for line in run.watchdog.call():
                    log.error("Left behind: %s", line)


atexit.register(Run.close_at_exit)
