"""One fault, from its plan to its verified end."""

import dataclasses
import threading
import time
from typing import Any, TypedDict

from chaoskube_faults._cluster import record
from chaoskube_shared.lines import ASKED, ON_TIME, Hit

from . import log
from .anchor import who_am_i
from .outpost import Outpost, Removal
from .plan import Plan, Strength
from .progress import Access

_LIFTED = "the run lifted it"
_SHOWN_TARGETS = 50


class FaultResult(TypedDict):
    name: str
    action: str
    summary: str
    targets: list[str]
    duration: float
    hits: int
    began: float | None
    ended: float | None
    ended_because: str | None
    ended_early: bool
    residue: list[str] | None
    strength: list[Strength]
    notes: list[str]
    if_no_hits: str


class Fault:
    def __init__(self, access: Access, action: str, plan: Plan) -> None:
        self.plan = plan
        self.mechanism = mechanism = plan.mechanism
        self.stopped = False
        self._run = access.run
        self._deadline: float | None = None
        self._lock = threading.RLock()  # held while injecting or stopping
        self._updating = threading.Lock()
        self._asked_to_stop = False
        written = record.Record(
            name=mechanism.site.name,
            action=action,
            summary=plan.summary,
            run=access.run.id,
            started_by=who_am_i(),
            proxy=mechanism.proxy_spec(access.settings),
            rules=dataclasses.asdict(mechanism.rules),
            undo=mechanism.undo_steps(),
            exclusive=plan.exclusive,
        )
        self.outpost = Outpost(access, written, self._update, self._pulse)
        # The action returns this very mapping, so that even a journal without our control has the latest figures.
        self.result = FaultResult(
            name=written.name,
            action=action,
            summary=plan.summary,
            targets=plan.targets[:_SHOWN_TARGETS],
            duration=plan.duration,
            hits=0,
            began=None,
            ended=None,
            ended_because=None,
            ended_early=False,
            residue=None,
            strength=[],
            notes=list(plan.notes),
            if_no_hits=plan.if_no_hits,
        )

    @property
    def in_force(self) -> bool:
        return bool(self.result["began"] and not self.result["ended"])

    @property
    def seconds_left(self) -> float:
        return self.plan.duration if self._deadline is None else max(self._deadline - time.monotonic(), 0)

    @property
    def hit_on(self) -> list[Hit]:
        return sorted({hit for proxy in self.outpost.proxies.all() for hit in proxy.totals.hit_on})

    def inject(self) -> None:
        """Return once the fault is in force. On any failure or interruption, undo what was done."""
        try:
            with self._lock:
                self.outpost.set_up(self.mechanism.cluster_grants, self.mechanism.certificates, self.mechanism.prepare)
                self.mechanism.engage(self.outpost)
                self.outpost.check()
                self._name_left_out()
                self._deadline = time.monotonic() + self.plan.duration
                self.outpost.anchor.beat()
                self.result["began"] = time.time()
        except BaseException:
            self.stop()
            raise

    def _name_left_out(self) -> None:
        nodes_by_cause: dict[str, list[str]] = {}
        for node, cause in self.outpost.left_out.items():
            nodes_by_cause.setdefault(cause.replace(node, "NODE"), []).append(node)
        for nodes in nodes_by_cause.values():
            self._note(f"It leaves out {', '.join(nodes)}. {self.outpost.left_out[nodes[0]]}")
        if left_out := self.outpost.left_out:
            gone = {f"node/{node}" for node in left_out}
            self.result["targets"] = [target for target in self.plan.targets if target not in gone][:_SHOWN_TARGETS]
            self.result["summary"] += f", less {len(left_out)} left out"

    def proceed(self) -> None:
        for note in self.mechanism.proceed(self.outpost, lambda: self.in_force and not self._run.closed_to_faults):
            self._note(note)
        self._update()

    def change(self, **fields: Any) -> None:
        """Replace some of the rules, with no gap in the fault. Returns once the new ones are in force."""
        mechanism, earlier = self.mechanism, self.outpost.anchor.record.undo
        mechanism.rules = dataclasses.replace(mechanism.rules, **fields, revision=mechanism.rules.revision + 1)
        # The earlier steps stay, since a proxy may die before it follows the new rules.
        self.outpost.change(mechanism.rules, [step for step in mechanism.undo_steps() if step not in earlier] + earlier)
        mechanism.confirm_change(self.outpost)

    def stop(self, because: str | None = None) -> list[str]:
        """Undo and verify, once. Returns what is left."""
        with self._lock:
            if not self.stopped:
                self._notice_end()
                self._mark_ended(because or _LIFTED, early=bool(because))
                self._asked_to_stop = True
                removal = self._remove()
                self.result["residue"] = removal.residue
                self.stopped = True
                for note in removal.notes:
                    self._note(note)
                self._update()
                self.mechanism.close()
            return list(self.result["residue"] or ())

    def _remove(self) -> Removal:
        try:
            return self.outpost.remove()
        except Exception as error:  # the run's other faults must still be undone, and this one named
            name = self.result["name"]
            log.debug("Undo of %s failed", name, exc_info=True)
            return Removal([f"{name}: {error!r}. To remove it, run: chaoskube-faults cleanup {name}"], [])

    def _update(self) -> None:
        self._notice_end()
        with self._updating:
            totals = [proxy.totals for proxy in self.outpost.proxies.all() if proxy.heard]
            try:
                self.result["hits"] = self.mechanism.count(totals)
                self.result["strength"] = self.plan.strength(totals)
            except Exception as error:  # it would end the thread that hears a proxy
                self._note(f"Its strength could not be measured: {error!r}")

    def _notice_end(self) -> None:
        with self._updating:
            if not self.in_force or self._asked_to_stop or not (reason := self.outpost.end_reason):
                return
            action = self.result["action"]
            if reason == ON_TIME or (reason == ASKED and self.seconds_left < 1):
                self._mark_ended(ON_TIME, early=False)
                log.info("%s ended: %s.", action, ON_TIME)
                return
            self._mark_ended(reason, early=True)
            log.warning("%s ended: %s.", action, reason)
            if self._run.controlled:  # so that `cleanup` also stops the method
                self._run.closed_to_faults = self._run.closed_to_faults or f"{action} ended early: {reason}"

    def _mark_ended(self, reason: str, *, early: bool) -> None:
        if self.in_force:
            self.result.update({"ended": time.time(), "ended_because": reason, "ended_early": early})

    def _note(self, note: str) -> None:
        if note not in self.result["notes"]:
            self.result["notes"].append(note)
            log.warning("%s", note)

    def _pulse(self) -> record.Heartbeat:
        left = round(self.seconds_left, 3)
        return record.Heartbeat(left=left, hits=self.result["hits"], counting=self._deadline is not None)
