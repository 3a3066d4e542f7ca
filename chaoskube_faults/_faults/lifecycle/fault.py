"""Takes one fault, from its plan to its verified end."""

import dataclasses
import math
import threading
import time
from typing import Any, NotRequired, Protocol, TypedDict

from chaoskube_faults._faults import log
from chaoskube_faults._faults.records.base_run import ClusterAccess
from chaoskube_faults._faults.records.installation import Installation, Removal
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import record, units
from chaoskube_shared.lines import ASKED, ON_TIME, EndReason, Hit
from chaoskube_shared.spans import Span

from .plan import Plan, Strength

_LIFTED = EndReason("the run lifted it")
BY_FACILITATOR = EndReason("the facilitator lifted it")
_SHOWN_TARGETS = 50


class Adjustment(TypedDict):
    at: float
    arguments: Values  # as they were written
    was: str | None  # the summary, if its strength changed
    hits: int  # so far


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
    adjustments: NotRequired[list[Adjustment]]


def as_pairs(arguments: Values) -> str:
    """Write the arguments as `key=value` pairs, as the command `adjust` takes them."""
    times = {key: units.format_seconds(v) for key, v in arguments.items() if type(v) is float and key != "share"}
    return " ".join(f"{key}={value}" for key, value in (arguments | times).items())


class Adjusts(Protocol):
    """This knows the arguments that a fault was made from, and can change them."""

    @property
    def arguments(self) -> Values: ...

    def adjust(self, changes: Values, by: str) -> str: ...


class ActiveFault:
    def __init__(self, access: ClusterAccess, action: str, plan: Plan) -> None:
        self.plan = plan
        self.mechanism = mechanism = plan.mechanism
        self.stopped = False
        self.end_reason: EndReason | None = None
        self._run = access.run
        self._deadline: float | None = None
        self._undone_at = math.inf
        self._lock = threading.RLock()  # held while injecting or stopping
        self._updating = threading.Lock()
        self._asked_to_stop = False
        self._asked_before: list[str] = []  # its earlier strengths
        self.adjuster: Adjusts | None = None
        written = mechanism.new_record(access, action, plan.summary, plan.exclusive)
        self.installation = Installation(access, written, self._update, self._pulse)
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
        return sorted({hit for proxy in self.installation.proxies.all() for hit in proxy.totals.hit_on})

    @property
    def replacements(self) -> list[Span]:
        """Return when it replaced pods in order to begin or to end."""
        found = [self.mechanism.replaced_pods] if self.mechanism.replaced_pods else []
        if self.mechanism.undo_replaces_pods and (ended := self.result["ended"]):
            found.append(Span(ended, self._undone_at))
        return found

    def inject(self) -> None:
        """Put the fault in force. On any failure or interruption, undo what was done."""
        try:
            with self._lock:
                self.installation.set_up(
                    self.mechanism.cluster_grants, self.mechanism.certificates, self.mechanism.prepare
                )
                self.mechanism.engage(self.installation)
                self.installation.check()
                self._name_left_out()
                self._deadline = time.monotonic() + self.plan.duration
                self.installation.writer.beat()
                self.result["began"] = time.time()
        except BaseException:
            self.stop()
            raise

    def _name_left_out(self) -> None:
        nodes_by_cause: dict[str, list[str]] = {}
        for node, cause in self.installation.left_out.items():
            nodes_by_cause.setdefault(cause.replace(node, "NODE"), []).append(node)
        for nodes in nodes_by_cause.values():
            self._note(f"The fault leaves out {', '.join(nodes)}. {self.installation.left_out[nodes[0]]}")
        if left_out := self.installation.left_out:
            gone = {f"node/{node}" for node in left_out}
            self.result["targets"] = [target for target in self.plan.targets if target not in gone][:_SHOWN_TARGETS]
            self.result["summary"] += f", less {len(left_out)} left out"

    def proceed(self) -> None:
        for note in self.mechanism.proceed(self.installation, lambda: self.in_force and not self._run.stop_reason):
            self._note(note)
        self._update()

    def change(self, **fields: Any) -> None:
        """Replace some of the rules, with no gap in the fault, and wait until the new ones are in force."""
        mechanism, earlier = self.mechanism, self.installation.writer.record.undo
        mechanism.rules = dataclasses.replace(mechanism.rules, **fields, revision=mechanism.rules.revision + 1)
        # The earlier steps stay, since a proxy may die before it follows the new rules.
        self.installation.change(
            mechanism.rules, [step for step in mechanism.undo_steps() if step not in earlier] + earlier
        )
        mechanism.confirm_change(self.installation)

    def adjust(self, plan: Plan | None, strengths: list[str], left: float | None, written: Values, by: str) -> None:
        """Take on these fields of another plan's rules, and a new time left."""
        with self._lock:
            if not self.in_force:
                raise Refused(f"The fault {self.result['action']} is not active, so it cannot be adjusted.")
            made = Adjustment(at=time.time(), arguments=written, was=None, hits=self.result["hits"])
            if left is not None:
                self.result["duration"] = round(self.result["duration"] + left - self.seconds_left, 3)
                self._deadline = time.monotonic() + left
                self.installation.writer.beat()
            if plan:
                made["was"] = self.result["summary"]
                self._take_on(plan, strengths)
            self.result.setdefault("adjustments", []).append(made)
        told = as_pairs(written)
        self._run.steering_log.add("adjustment", f"{self.result['action']}: {told}", by)
        log.info("Adjusted %s: %s", self.result["action"], told)

    def _take_on(self, plan: Plan, strengths: list[str]) -> None:
        mechanism, record_role, asked = self.mechanism, self.installation.writer, self.plan.strength([])[0]["asked"]
        record_role.record = dataclasses.replace(record_role.record, summary=plan.summary)
        if plan.mechanism.undo_seconds > self.installation.proxy.undo_seconds:
            self.installation.amend(undo_seconds=plan.mechanism.undo_seconds)
        self.change(**{key: getattr(plan.mechanism.rules, key) for key in strengths})
        mechanism.rejects = plan.mechanism.rejects
        self._asked_before.append(asked)
        self.result["summary"] = self.result["summary"].replace(self.plan.summary, plan.summary)
        self.plan = dataclasses.replace(self.plan, summary=plan.summary, strength=plan.strength)
        for note in plan.notes:
            self._note(note)
        self._update()

    def stop(self, because: str | None = None, *, on_purpose: EndReason = _LIFTED) -> list[str]:
        """Undo the fault and verify that, unless it is done already. Return what is left in the cluster."""
        with self._lock:
            if not self.stopped:
                self._notice_end()
                self._mark_ended(EndReason(because) if because else on_purpose, early=bool(because))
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
            return self.installation.remove()
        except Exception as error:  # the run's other faults must still be undone, and this one named
            name = self.result["name"]
            log.debug("Undo of %s failed", name, exc_info=True)
            return Removal([f"{name}: {error!r}. To remove it, run: chaoskube-faults cleanup {name}"], [])

    def _update(self) -> None:
        self._notice_end()
        with self._updating:
            if self.stopped or self.installation.proxies.said("ended"):
                self._undone_at = min(self._undone_at, time.time())
            totals = [proxy.totals for proxy in self.installation.proxies.all() if proxy.heard]
            try:
                self.result["hits"] = self.mechanism.count(totals)
                self.result["strength"] = self._with_earlier(self.plan.strength(totals))
            except Exception as error:  # it would end the thread that hears a proxy
                self._note(f"The fault's actual delay, rate or count of failures could not be measured: {error!r}")

    def _with_earlier(self, strength: list[Strength]) -> list[Strength]:
        """Name the fault's earlier strengths too, since one measurement covers all that it has had."""
        if len(strength) != 1 or strength[0]["asked"] in self._asked_before[-1:]:
            return strength
        asked = ", then ".join([*self._asked_before, strength[0]["asked"]])
        return [strength[0] | {"asked": asked}]

    def _notice_end(self) -> None:
        with self._updating:
            if not self.in_force or self._asked_to_stop or not (reason := self.installation.end_reason):
                return
            action = self.result["action"]
            if reason == ON_TIME or (reason == ASKED and self.seconds_left < 1):
                self._mark_ended(ON_TIME, early=False)
                log.info("%s ended: %s.", action, ON_TIME)
                return
            if reason.by_hand and self._run.pacing.is_interactive and not self._run.stop_reason:
                # On a game day, that is the facilitator's move, or the team's remedy.
                self._mark_ended(BY_FACILITATOR if reason == ASKED else reason, early=False)
                log.info("%s ended: %s.", action, self.result["ended_because"])
                return
            self._mark_ended(reason, early=True)
            log.warning("%s ended: %s.", action, reason)
            if self._run.controlled:  # so that `cleanup` also stops the method
                self._run.request_stop(f"{action} ended early: {reason}")

    def _mark_ended(self, reason: EndReason, *, early: bool) -> None:
        if self.in_force:
            self.end_reason = reason
            self.result.update({"ended": time.time(), "ended_because": reason.text, "ended_early": early})

    def _note(self, note: str) -> None:
        if note not in self.result["notes"]:
            self.result["notes"].append(note)
            log.warning("%s", note)

    def _pulse(self) -> record.Heartbeat:
        left = round(self.seconds_left, 3)
        return record.Heartbeat(left=left, hits=self.result["hits"], counting=self._deadline is not None)
