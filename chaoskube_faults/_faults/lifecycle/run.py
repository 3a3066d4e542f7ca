"""Holds all that one run has in this process. Several runs can go on at once, each in a thread of its own.

Chaos Toolkit hands an activity nothing but its configuration, so the control puts the run's id there. Activities that
are called with no control, or from plain Python, share one default run.
"""

import atexit
import itertools
import math
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from chaoskube_faults._faults import log
from chaoskube_faults._faults.records import conflicts, stopping
from chaoskube_faults._faults.records.base_run import BaseRun, ClusterAccess
from chaoskube_faults._faults.steering import requests
from chaoskube_faults._faults.steering.pacing import Pacing
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import Json, objects, record
from chaoskube_shared import spans
from chaoskube_shared.spans import Span

from .clock import RunClock
from .fault import BY_FACILITATOR, ActiveFault
from .fixtures import Fixtures
from .plan import Plan
from .run_observers import RunObservers

MAX_FAULTS = 20
TOO_MANY_FAULTS = f"A run may have at most {MAX_FAULTS} faults active at once. End some with lift_faults first."
RUN_KEY = "_chaoskube_run"
STOP_BUTTON = "someone ran cleanup"
_DEFAULT = ""


type TriggerKind = Literal["rollout", "eviction", "deletion", "job"]


class TriggeredChange(NamedTuple):
    """A trigger did this to a workload on purpose, and it is not undone."""

    ns: str
    title: str
    trigger: TriggerKind
    text: str


@dataclass
class Preview:
    """The checks before a run fill this in with what its later steps will do."""

    upcoming: list[Json] = field(default_factory=list)  # the objects that it creates before its faults
    drains: bool = False  # its method drains a node
    stalled_nodes: set[str] = field(default_factory=set)  # where no pod's log can be read at some point


class JournalNote(threading.local):
    """An activity leaves here what the control adds to its entry in the journal. Each thread has its own."""

    note: Values | None = None


class Run(BaseRun):
    _open: ClassVar[dict[str, "Run"]] = {}

    def __init__(self, pacing: Pacing | None = None) -> None:
        super().__init__(pacing or Pacing())
        self.clock = RunClock()
        self.preview = Preview()
        self.observers = RunObservers()
        self.last = JournalNote()
        self.folders: Sequence[Path] = ()  # where manifests are looked for
        self.faults: list[ActiveFault] = []
        self.changes: list[TriggeredChange] = []
        self._is_dry = False
        self._fixtures: Fixtures | None = None
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()

    @classmethod
    def of(cls, configuration: Mapping[str, Any] | None = None) -> "Run":
        key = (configuration or {}).get(RUN_KEY, _DEFAULT)
        return cls._open.get(key) or cls._open.setdefault(_DEFAULT, cls())

    @classmethod
    def in_this_thread(cls) -> list["Run"]:
        return [run for run in list(cls._open.values()) if run.clock.in_method_thread]

    def adopt(self, configuration: dict[str, Any], folders: Sequence[Path] = ()) -> None:
        """Make the activities that get this configuration part of this run, until it is closed."""
        self._open[self.id], self.folders = self, folders
        self.clock.move_to_this_thread()
        configuration[RUN_KEY] = self.id

    def supervise(self, *, dry: bool = False) -> None:
        """Put the run under a control, which calls its probes in order. A `dry` run touches nothing."""
        self._controlled, self._is_dry = True, dry

    @property
    def touches_nothing(self) -> bool:
        return self._is_dry

    def new_name(self) -> str:
        return f"{objects.MANAGER}-{self.id}-{next(self._numbers)}"

    def fixtures(self, access: ClusterAccess) -> Fixtures:
        with self._lock:
            self._fixtures = self._fixtures or Fixtures(access)
            return self._fixtures

    def changed(self, ns: str, title: str, trigger: TriggerKind, text: str) -> None:
        self.changes.append(TriggeredChange(ns, title, trigger, text))

    def in_force(self) -> list[ActiveFault]:
        return [fault for fault in self.faults if fault.in_force]

    def without_replacements(self, outages: list[Span]) -> list[Span]:
        """Return the outages without what it cost to replace pods so that a fault could begin or end.

        That says nothing about the fault. Such an outage counts only from when a fault is in force.
        """
        results = [fault.result for fault in self.faults]
        in_force = [Span(result["began"], result["ended"] or math.inf) for result in results if result["began"]]
        replacements = [span for fault in self.faults for span in fault.replacements]
        kept = []
        for outage in outages:
            if not any(span.began <= outage.began <= span.ended for span in replacements):
                kept.append(outage)
            elif starts := [span.began for span in spans.since(outage.began, in_force) if span.began < outage.ended]:
                kept.append(Span(min(starts), outage.ended))
        return kept

    def passes_over(self, probe_needs_pod: bool) -> bool:
        """Return whether a dry run skips a probe: one that starts a pod, or would wait for what was never done."""
        return self.touches_nothing and (probe_needs_pod or bool(self.preview.upcoming or self.clock.method_began))

    def is_stopped(self) -> bool:
        if self.pacing.is_interactive and self._fixtures and self._fixtures.is_deleted:
            self.request_stop(STOP_BUTTON)
        return bool(self.stop_reason)

    def served(self) -> list[record.RequestCounts]:
        return self.observers.served()

    def handle(self, name: str, request: requests.RunRequest) -> str:
        fault = next((fault for fault in self.in_force() if fault.result["name"] == name), None)
        if request.kind == requests.STOP:
            self.request_stop(STOP_BUTTON)
            return "It stops."
        if request.kind == requests.NOTE and self.controlled:
            self.steering_log.note(request.fields.get("text", ""), request.fields.get("mark", ""), request.by)
            return "Noted."
        if request.kind == requests.NOTE:
            raise Refused(
                "The note was not saved, because the running experiment has no timeline. To get one, add "
                "chaoskube_faults.control to its controls."
            )
        if request.kind != requests.ADJUST:
            raise Refused(
                f"The experiment is run by an older chaoskube-faults, which does not know the request {request.kind}. "
                "Use the same version on both machines."
            )
        if not fault or not fault.adjuster:
            raise Refused(f"The fault {name} is not active. To see those that are, run: chaoskube-faults status")
        return fault.adjuster.adjust(dict(request.fields), request.by)

    def inject(self, access: ClusterAccess, action: str, plan: Plan) -> ActiveFault:
        if len(self.in_force()) >= MAX_FAULTS:
            raise Refused(TOO_MANY_FAULTS)
        # One that ran out by itself may still be undoing, and would count as a conflict.
        self.lift([fault for fault in self.faults if fault.result["ended"]])
        stopping.sweep(access.api)
        conflicts.check_conflicts(access.api, plan.mechanism.location.name, plan.exclusive)
        fault = ActiveFault(access, action, plan)
        fault.installation.check()
        self.faults.append(fault)
        fault.inject()
        return fault

    def forget(self, fault: ActiveFault) -> None:
        """Leave a fault that has ended out of the run's result."""
        self.faults.remove(fault)

    def lift(self, faults: Sequence[ActiveFault] | None = None, *, because: str | None = None) -> None:
        """End faults at the same time. With `because`, they count as having ended early."""
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda fault: fault.stop(because), self.faults if faults is None else faults))

    def lift_and_go_on(self, faults: Sequence[ActiveFault]) -> None:
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda fault: fault.stop(on_purpose=BY_FACILITATOR), faults))

    def abort(self, because: str) -> None:
        """Stop the run for this reason, whatever stopped it before, and lift its faults in the background."""
        self._stop_reason = because
        threading.Thread(target=lambda: self.lift(because=because)).start()

    def close(self) -> list[str]:
        """Undo everything, and return what is left."""
        self.lift()
        left = [line for fault in self.faults for line in fault.stop()]
        removals = [observer.stop for observer in self.observers]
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
        """End the runs that have no control. Python starts no thread while it exits, so the watchdog does the work."""
        for run in list(cls._open.values()):
            if any(not fault.stopped for fault in run.faults) or run._fixtures or run.observers:
                for line in run.watchdog.call():
                    log.error("Left behind: %s", line)


atexit.register(Run.close_at_exit)
