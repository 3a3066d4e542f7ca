"""Creates and removes what one fault has in the cluster: its record, its proxies, and the objects that they need."""

import dataclasses
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.proxy_pods import pod_settings, proxy_objects
from chaoskube_faults._faults.proxy_pods.obstacles import explained
from chaoskube_faults._faults.proxy_pods.proxies import LineListener, Proxies, index_of, pods_of
from chaoskube_faults._kube import ApiError, Json, Query, Resource, kube, objects, record, tolerating, wait_until
from chaoskube_faults._kube.permissions import Needs, needs
from chaoskube_shared.lines import ASKED, EndReason
from chaoskube_shared.rules import Rules
from chaoskube_shared.undo import UndoStep

from . import conflicts, late_cleanup
from .base_run import ClusterAccess
from .cleanup import Cleanup
from .writer import RecordWriter

_ANSWER_SECONDS = 30
_LAST_WORDS_SECONDS = 2
_REOPEN_SECONDS = 5


class Removal(NamedTuple):
    residue: list[str]
    notes: list[str]


class Installation:
    def __init__(
        self,
        access: ClusterAccess,
        written: record.Record,
        on_news: Callable[[], None],
        pulse: Callable[[], record.Heartbeat],
        on_line: LineListener = lambda container, line: None,
    ) -> None:
        assert written.proxy
        self.api = access.api
        self.settings = access.settings
        self.writer = RecordWriter(access, written, pulse)
        self.proxies = Proxies(access.api, written.name, written.proxy.namespace, on_news, on_line)
        self.run = access.run
        self.proxy = written.proxy
        self.left_out: dict[str, str] = {}  # each node that the fault goes on without, and why
        self._created: Json | None = None
        self._late_cleanup: str | None = None  # the path of its CronJob
        self._disturbance: EndReason | None = None
        self._replaced: set[str] = set()
        self._replacing = threading.Lock()

    @property
    def end_reason(self) -> EndReason | None:
        """Return why the fault ended, if it has.

        When one proxy ends it, the others only see that its record was deleted.
        """
        if self._disturbance:
            return self._disturbance
        reasons = sorted((line.reason for line in self.proxies.said("ending")), key=lambda reason: reason == ASKED)
        return reasons[0] if reasons else self.proxies.lost

    def end_unless_ending(self, reason: EndReason) -> None:
        """End the fault for a reason that only the runner can see, unless its undo has begun and is the cause."""
        with suppress(ApiError):
            if (record_role := self.api.find(self.writer.record.path)) and not objects.is_terminating(record_role):
                self._disturbance = reason
                self.proxies.announce()
                self.api.delete(self.writer.record.path)

    def set_up(
        self, grants: Needs, secret_files: dict[str, str], prepare: Callable[["Installation"], None] | None = None
    ) -> None:
        """Create the record and the proxies, and wait until every proxy follows the rules."""
        written = self.writer.record
        grants |= needs("cluster", "get list watch patch delete", kube.CLUSTER_ROLES, name=written.name)
        grants |= needs("cluster", "delete", kube.CLUSTER_ROLES, name=record.fixtures_record_name(written.run))
        # Until a Job or CronJob exists, only this machine can remove the record. So that time is kept short.
        proxy_objects.own_sources()
        self.proxies.watch()
        self._created = self.writer.create(grants)
        conflicts.check_conflicts(self.api, written.name, written.exclusive)
        for made in proxy_objects.all_objects(self._created, self.proxy, secret_files)[: -self.proxy.count]:
            self.api.create(*made)
        self._fit_user()
        if prepare:
            prepare(self)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda index: self.api.create(*self._controller(index)), self.proxy.taking_part))
        if self._late_cleanup:
            self.api.delete(self._late_cleanup)
            self._late_cleanup = None
        self._await_start()
        self.writer.beat(finalizers=[record.finalizer(index) for index in self.proxy.taking_part])
        self._await_armed()

    def cover_slow_preparation(self) -> None:
        """See to it that the record goes even if this machine is lost before the proxies are asked for."""
        assert self._created
        resources = pod_settings.small_resources(self.settings)
        cron_job = late_cleanup.cron_job_for(self._created, self.proxy, resources, self.api.now())
        with tolerating(400, 403, 422):  # a role or a policy may forbid it, and then `cleanup` removes the record
            self.api.create(*cron_job)
            self._late_cleanup = cron_job.path

    def amend(self, rules: Rules | None = None, **proxy_fields: Any) -> None:
        """Rewrite what the record says of its rules and proxies."""
        self.proxy = dataclasses.replace(self.proxy, **proxy_fields)
        fields = dataclasses.asdict(rules) if rules else self.writer.record.rules
        self.writer.record = dataclasses.replace(self.writer.record, proxy=self.proxy, rules=fields)
        self.writer.beat(rewrite=True)

    def leave_out(self, causes: dict[int, str]) -> None:
        """Go on without these proxies, once they have undone their part. With no other left, it fails."""
        if not causes:
            return
        if causes.keys() >= set(self.proxy.taking_part):
            others = f" {len(self.left_out)} more nodes could not take the fault either." if self.left_out else ""
            raise FaultError(causes[min(causes)] + others)
        self.proxies.left_out |= causes.keys()
        self.left_out |= {self.proxy.nodes[index]: cause for index, cause in sorted(causes.items())}
        self.amend(left_out=sorted(self.proxies.left_out))

        def have_undone(record_roles: list[Json]) -> bool:
            return not any(causes.keys() & record.pending_proxies(record_role) for record_role in record_roles)

        name, ns = self.writer.record.name, self.proxy.namespace
        if not wait_until(self.api, Query.named(kube.CLUSTER_ROLES, name), have_undone, _ANSWER_SECONDS):
            raise FaultError(causes[min(causes)])
        for index in causes:
            self.api.delete(self._controller(index).path)
        for pod in pods_of(name, ns).list(self.api):
            if index_of(pod) in causes:  # with no grace, since a broken node would never confirm its end
                self.api.delete(kube.PODS.at(ns, objects.name_of(pod)), gracePeriodSeconds=0)

    def change(self, rules: Rules, undo: list[UndoStep]) -> None:
        self.writer.record = dataclasses.replace(self.writer.record, undo=undo)
        self.amend(rules)
        self._await_armed(rules.revision)

    def replace_leaving_proxy(self) -> None:
        """Replace a proxy that was told to stop, if it hands over to a successor. A new Job starts one at once."""
        with self._replacing:
            if self._created and self.proxies.leaving - self._replaced:
                self._replaced |= self.proxies.leaving
                job = self._controller(0)
                self.api.delete(job.path)
                self.api.create(*job)

    def create(self, resource: Resource, body: Json, ns: str | None = None, suffix: str = "") -> Json:
        """Add an object that goes when the fault does."""
        assert self._created
        self.check()
        return self.api.create(resource, {"metadata": record.metadata_for(self._created, ns, suffix), **body})

    def start_pod(self, suffix: str, spec: Json) -> Json:
        assert self._created
        self.check()
        metadata = pod_settings.outside_meshes(record.metadata_for(self._created, self.proxy.namespace, suffix))
        return self.api.create(kube.PODS, {"metadata": metadata, "spec": spec})

    def check(self) -> None:
        if reason := self.run.stop_reason or self.end_reason:
            raise FaultError(f"The fault ended before it took effect: {reason}")

    def wait(self, condition: Callable[[], object], seconds: float) -> bool:
        def met() -> object:
            self.check()
            return condition()

        return self.proxies.wait(met, seconds)

    def remove(self) -> Removal:
        """Undo the fault, remove its objects, and verify both."""
        try:
            if not self._created:  # a signal may have cut off the answer to a create that worked
                with suppress(ApiError):
                    self._created = self.api.find(self.writer.record.path)
            return self._remove(self._created) if self._created else Removal([], [])
        finally:
            self.writer.silence()  # whatever went wrong here, the proxies now end the fault by themselves
            self.proxies.close()

    def _remove(self, record_role: Json) -> Removal:
        if not self.run.stop_reason:  # a log goes with its pod, and so would the hits that we have not heard of
            self.proxies.wait(lambda: all(p.silent or not p.cut_off for p in self.proxies.all()), _REOPEN_SECONDS)
        if self._late_cleanup:
            with suppress(ApiError):  # it also goes with the record
                self.api.delete(self._late_cleanup)
        ending = Cleanup(self.api, record_role, self.writer.record, self.settings.undo_timeout)
        residue = ending.undo()
        self.proxies.wait(lambda: all(p.silent or "ended" in p.heard for p in self.proxies.all()), _LAST_WORDS_SECONDS)
        notes = ending.notes.union(*(line.notes for line in self.proxies.said("ended")))
        return Removal(residue or ending.remove_objects(), sorted(notes))

    def _controller(self, index: int) -> proxy_objects.ApiObject:
        assert self._created
        return proxy_objects.controller_for(self._created, self.proxy, index, proxy_objects.own_sources())

    def _fit_user(self) -> None:
        """Run the proxy as a user of its namespace's range, where the cluster gives one. That takes a moment."""

        def has_range(found: list[Json]) -> bool:
            return any(pod_settings.USER_RANGE in objects.annotations_of(namespace) for namespace in found)

        own = Query.named(kube.NAMESPACES, self.proxy.namespace)
        with tolerating(403):
            if self.proxy.temporary:
                if not has_range(Query.named(kube.NAMESPACES, "default").list(self.api)):
                    return
                self.wait(lambda: has_range(own.list(self.api)), _ANSWER_SECONDS)
            if has_range(found := own.list(self.api)):
                self.amend(user=pod_settings.user_in(found[0]))

    def _await_start(self) -> None:
        def starting() -> set[int]:
            return set(self.proxy.taking_part) - {proxy.index for proxy in self.proxies.all() if "ready" in proxy.heard}

        def all_ready() -> bool:
            self.leave_out({index: explained(found) for index, found in self.proxies.obstacles().items()})
            self.check()
            return not starting()

        if not self.proxies.wait(all_ready, seconds := self.settings.proxy_start_timeout):
            self.leave_out(dict.fromkeys(starting(), self._too_late("was not ready", seconds)))

    def _await_armed(self, revision: int = 0) -> None:
        def all_armed() -> bool:
            if obstacles := self.proxies.obstacles():
                raise FaultError(explained(next(iter(obstacles.values()))))
            self.check()
            return sum(line.revision >= revision for line in self.proxies.said("armed")) >= len(self.proxy.taking_part)

        if not self.proxies.wait(all_armed, _ANSWER_SECONDS):
            raise FaultError(self._too_late("did not apply the fault", _ANSWER_SECONDS))

    def _too_late(self, what: str, seconds: float) -> str:
        errors = [line.error for line in self.proxies.said("retrying") + self.proxies.said("unreadable")]
        look = f"Look at the events in the namespace {self.proxy.namespace}."
        return " ".join(
            [f"The fault's proxy pod {what} within {seconds:g} s, so the fault did not begin.", *errors[:1], look]
        )
