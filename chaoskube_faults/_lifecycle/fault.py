"""One fault, from its plan to its verified end."""

import dataclasses
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

from chaoskube_faults._cluster import ApiError, Json, Resource, kube, record
from chaoskube_faults._cluster.permissions import needs
from chaoskube_faults._proxies.faultproxy.guardian import ASKED, ON_TIME

from . import FaultError, log, proxy_objects, records
from .ending import Ending
from .owner import Owner, who_am_i
from .plan import Plan
from .proxies import Proxies

if TYPE_CHECKING:
    from .context import Context

_LIFTED = "the run lifted it"
_ANSWER_SECONDS = 30
_LAST_WORDS_SECONDS = 2
_HINTS = {
    "hostPath type check": "Set chaoskube_containerd_config_path or chaoskube_containerd_socket to the nodes' path. "
    "containerd must have a registry `config_path`.",
    "PodSecurity": "Proxies on nodes need a namespace at the `privileged` level: set chaoskube_proxy_namespace.",
    "quota": "Raise the quota, or set chaoskube_proxy_resources or chaoskube_proxy_namespace.",
    "Image": "Set chaoskube_proxy_image to a copy that the nodes can pull, and chaoskube_proxy_pull_secret if needed.",
    "Unschedulable": "Set chaoskube_proxy_tolerations or chaoskube_proxy_resources.",
}


class Fault:
    def __init__(self, ctx: "Context", action: str, plan: Plan) -> None:
        self.api = ctx.api
        self.plan = plan
        self.stopped = False
        self._ctx = ctx
        self._proxy = proxy_objects.describe_proxy(plan, ctx.settings)
        fields = {"name": plan.site.name, "action": action, "summary": plan.summary}
        written = record.Record(
            **fields,  # type: ignore[arg-type]
            run=ctx.session.id,
            started_by=who_am_i(),
            proxy=self._proxy,
            rules=plan.rules,
            undo=plan.undo,
            exclusive=plan.exclusive,
        )
        self._owner = Owner(ctx, written, self._progress)
        self.proxies = Proxies(self.api, plan.site.name, plan.site.namespace, self._update)
        self._deadline: float | None = None
        self._lock = threading.RLock()  # held while injecting or stopping
        self._updating = threading.Lock()
        self._asked_to_stop = False
        # The action returns this very mapping, so that even a journal without our control has the latest figures.
        self.result: Json = fields | {"targets": plan.targets[:50], "duration": plan.duration, "hits": 0}
        self.result |= dict.fromkeys(("began", "ended", "ended_because", "residue")) | {"ended_early": False}
        self.result |= {"strength": [], "notes": plan.notes, "if_no_hits": plan.if_no_hits}

    @property
    def in_force(self) -> bool:
        return bool(self.result["began"] and not self.result["ended"])

    @property
    def seconds_left(self) -> float:
        return self.plan.duration if self._deadline is None else max(self._deadline - time.monotonic(), 0)

    @property
    def rules(self) -> Json:
        return self._owner.record.rules

    def inject(self) -> None:
        """Return once the fault is in force. On any failure or interruption, undo what was done."""
        try:
            with self._lock:
                self._start_proxies()
                count = proxy_objects.proxy_count(self._proxy)
                self._owner.beat(finalizers=[record.finalizer(index) for index in range(count)])
                self._await_all("armed", _ANSWER_SECONDS)
                self.plan.engage(self)
                self.check()
                self._deadline = time.monotonic() + self.plan.duration
                self._owner.beat()
                self.result["began"] = time.time()
        except BaseException:
            self.stop()
            raise

    def create(self, resource: Resource, body: Json, ns: str | None = None, suffix: str = "") -> Json:
        """Add an object that goes when the fault does."""
        self.check()
        return self.api.create(resource, {"metadata": proxy_objects.metadata_for(self._created, ns, suffix), **body})

    def check(self) -> None:
        if reason := self._ctx.session.closed_to_faults or self._end_reason():
            raise FaultError(f"The fault ended before it was in force: {reason}")

    def wait(self, condition: Callable[[], object], seconds: float) -> bool:
        def met() -> object:
            self.check()
            return condition()

        return self.proxies.wait(met, seconds)

    def change(self, **rules: object) -> None:
        revision = self.rules.get("revision", 0) + 1
        self._owner.record = dataclasses.replace(self._owner.record, rules=self.rules | rules | {"revision": revision})
        self._owner.beat(rewrite=True)
        self._await_all("armed", _ANSWER_SECONDS, revision)

    def stop(self, because: str | None = None) -> list[str]:
        """Undo and verify, once. Returns what is left."""
        with self._lock:
            if not self.stopped:
                self._update()
                self._mark_ended(because or _LIFTED, early=bool(because))
                self._asked_to_stop = True
                self.result["residue"] = self._undo()
                self._owner.silence()
                self.proxies.close()
                self.stopped = True
            return list(self.result["residue"])

    def _start_proxies(self) -> None:
        site, plan = self.plan.site, self.plan
        grants = needs("cluster", "get list watch patch delete", kube.CLUSTER_ROLES, name=site.name)
        grants |= needs("cluster", "delete", kube.CLUSTER_ROLES, name=record.scene_name(self._ctx.session.id))
        grants |= {need for need in plan.grants if need.scope == "cluster" or not plan.target_ns}
        self._created = self._owner.create(grants)
        records.check_conflicts(self.api, site.name, plan.exclusive)
        everything = proxy_objects.all_objects(self._created, self._proxy, plan.certificates)
        jobs = [typed for typed in everything if typed[0] is kube.JOBS]
        for resource, body in everything[: -len(jobs)]:
            self.api.create(resource, body)
        self.proxies.watch()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda typed: self.api.create(*typed), jobs))
        self._await_all("ready", self._ctx.settings.proxy_start_timeout)

    def _await_all(self, event: str, seconds: float, revision: int = 0) -> None:
        def all_said() -> bool:
            if obstacle := self.proxies.obstacle():
                hint = next((hint for cause, hint in _HINTS.items() if cause in obstacle), "")
                raise FaultError(f"The proxy cannot start: {obstacle.rstrip('.')}. {hint}".strip())
            self.check()
            lines = [line for line in self.proxies.said(event) if line.get("revision", 0) >= revision]
            return len(lines) >= proxy_objects.proxy_count(self._proxy)

        if not self.proxies.wait(all_said, seconds):
            errors = [line["error"] for line in self.proxies.said("retrying") + self.proxies.said("unreadable")]
            raise FaultError(f"The proxy was not {event} within {seconds:g} s. {' '.join(errors[:1])}".strip())

    def _undo(self) -> list[str]:
        owner = getattr(self, "_created", None)
        if not owner:  # a signal may have cut off the answer to a create that worked
            with suppress(ApiError):
                owner = self.api.find(self._owner.record.path)
        if not owner:
            return []
        ending = Ending(self.api, owner, self._ctx.settings.undo_timeout)
        residue = ending.undo()
        self.proxies.wait(lambda: all(p.silent or "ended" in p.heard for p in self.proxies.all()), _LAST_WORDS_SECONDS)
        self._update()
        notes = ending.notes.union(*(line["notes"] for line in self.proxies.said("ended")))
        self.result["notes"] = [*self.plan.notes, *sorted(notes)]
        for note in sorted(notes):
            log.warning("%s", note)
        return residue or ending.remove_objects()

    def _end_reason(self) -> str | None:
        """When one proxy ends a fault, the others only learn that its record was deleted."""
        reasons = sorted((line["reason"] for line in self.proxies.said("ending")), key=lambda reason: reason == ASKED)
        return reasons[0] if reasons else self.proxies.lost

    def _update(self) -> None:
        with self._updating:
            totals = [proxy.totals for proxy in self.proxies.all() if proxy.totals]
            self.result["hits"] = sum(found["hits"] for found in totals)
            self.result["strength"] = [strength._asdict() for strength in self.plan.strength(totals)]
            if self.in_force and not self._asked_to_stop and (reason := self._end_reason()):
                on_time = reason == ON_TIME or (reason == ASKED and self.seconds_left < 1)
                self._mark_ended(ON_TIME if on_time else reason, early=not on_time)
                if not on_time and (run := self._ctx.session).controlled:  # so that `cleanup` also stops the method
                    run.closed_to_faults = run.closed_to_faults or f"{self.result['action']} ended early: {reason}"
                (log.info if on_time else log.warning)(
                    "%s ended: %s.", self.result["action"], self.result["ended_because"]
                )

    def _mark_ended(self, reason: str, *, early: bool) -> None:
        if self.in_force:
            self.result |= {"ended": time.time(), "ended_because": reason, "ended_early": early}

    def _progress(self) -> Json:
        return {"left": round(self.seconds_left, 3), "hits": self.result["hits"], "counting": bool(self._deadline)}
