"""What one fault has in the cluster: its record, its proxies, and the objects that they need."""

import dataclasses
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from chaoskube_faults._cluster import ApiError, Json, Resource, kube, record
from chaoskube_faults._cluster.permissions import Needs, needs
from chaoskube_shared.lines import ASKED
from chaoskube_shared.rules import Rules
from chaoskube_shared.undo import Step

from . import FaultError, proxy_objects, records
from .anchor import Anchor
from .ending import Ending
from .progress import Access
from .proxies import Listener, Proxies

_ANSWER_SECONDS = 30
_LAST_WORDS_SECONDS = 2
_HINTS = {
    "hostPath type check": "Set chaoskube_containerd_config_path or chaoskube_containerd_socket to the nodes' path. "
    "containerd must have a registry `config_path`.",
    "PodSecurity": "Proxies on nodes need a namespace at the `privileged` level: set chaoskube_proxy_namespace.",
    "webhook": "An admission webhook keeps it out: mend that, or exempt chaoskube_proxy_namespace from it.",
    "OutOf": "That node is full: make room there, or leave it out with node_selector.",
    "quota": "Raise the quota, or set chaoskube_proxy_resources or chaoskube_proxy_namespace.",
    "Image": "Set chaoskube_proxy_image to a copy that the nodes can pull, and chaoskube_proxy_pull_secret if needed.",
    "Unschedulable": "Set chaoskube_proxy_tolerations or chaoskube_proxy_resources.",
}


class Removal(NamedTuple):
    residue: list[str]
    notes: list[str]


class Outpost:
    def __init__(
        self,
        access: Access,
        written: record.Record,
        on_news: Callable[[], None],
        pulse: Callable[[], record.Heartbeat],
        on_line: Listener = lambda container, line: None,
    ) -> None:
        assert written.proxy
        self.api = access.api
        self.settings = access.settings
        self.anchor = Anchor(access, written, pulse)
        self.proxies = Proxies(access.api, written.name, written.proxy.namespace, on_news, on_line)
        self._run = access.run
        self._proxy = written.proxy
        self._created: Json | None = None
        self._replaced: set[str] = set()
        self._replacing = threading.Lock()

    @property
    def end_reason(self) -> str | None:
        """When one proxy ends a fault, the others only learn that its record was deleted."""
        reasons = sorted((line.reason for line in self.proxies.said("ending")), key=lambda reason: reason == ASKED)
        return reasons[0] if reasons else self.proxies.lost

    def set_up(self, grants: Needs, certificates: dict[str, str]) -> None:
        """Return once every proxy follows the rules."""
        written = self.anchor.record
        grants |= needs("cluster", "get list watch patch delete", kube.CLUSTER_ROLES, name=written.name)
        grants |= needs("cluster", "delete", kube.CLUSTER_ROLES, name=record.scene_name(written.run))
        self._created = self.anchor.create(grants)
        records.check_conflicts(self.api, written.name, written.exclusive)
        everything = proxy_objects.all_objects(self._created, self._proxy, certificates)
        for made in everything[: -self._proxy.count]:
            self.api.create(*made)
        self.proxies.watch()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda job: self.api.create(*job), everything[-self._proxy.count :]))
        self._await_all("ready", self.settings.proxy_start_timeout)
        self.anchor.beat(finalizers=[record.finalizer(index) for index in range(self._proxy.count)])
        self._await_all("armed", _ANSWER_SECONDS)

    def change(self, rules: Rules, undo: list[Step]) -> None:
        self.anchor.record = dataclasses.replace(self.anchor.record, rules=dataclasses.asdict(rules), undo=undo)
        self.anchor.beat(rewrite=True)
        self._await_all("armed", _ANSWER_SECONDS, rules.revision)

    def replace_leaving_proxy(self) -> None:
        """For a proxy that hands over to its successor. A new Job starts one at once."""
        with self._replacing:
            if self._created and self.proxies.leaving - self._replaced:
                self._replaced |= self.proxies.leaving
                job = proxy_objects.controller_for(self._created, self._proxy, 0, proxy_objects.own_sources())
                self.api.delete(job.path)
                self.api.create(*job)

    def create(self, resource: Resource, body: Json, ns: str | None = None, suffix: str = "") -> Json:
        """Add an object that goes when the fault does."""
        assert self._created
        self.check()
        return self.api.create(resource, {"metadata": record.metadata_for(self._created, ns, suffix), **body})

    def check(self) -> None:
        if reason := self._run.closed_to_faults or self.end_reason:
            raise FaultError(f"The fault ended before it was in force: {reason}")

    def wait(self, condition: Callable[[], object], seconds: float) -> bool:
        def met() -> object:
            self.check()
            return condition()

        return self.proxies.wait(met, seconds)

    def remove(self) -> Removal:
        """Undo and verify."""
        try:
            if not self._created:  # a signal may have cut off the answer to a create that worked
                with suppress(ApiError):
                    self._created = self.api.find(self.anchor.record.path)
            return self._remove(self._created) if self._created else Removal([], [])
        finally:
            self.anchor.silence()  # whatever went wrong here, the proxies now end the fault by themselves
            self.proxies.close()

    def _remove(self, anchor: Json) -> Removal:
        ending = Ending(self.api, anchor, self.anchor.record, self.settings.undo_timeout)
        residue = ending.undo()
        self.proxies.wait(lambda: all(p.silent or "ended" in p.heard for p in self.proxies.all()), _LAST_WORDS_SECONDS)
        notes = ending.notes.union(*(line.notes for line in self.proxies.said("ended")))
        return Removal(residue or ending.remove_objects(), sorted(notes))

    def _await_all(self, event: str, seconds: float, revision: int = 0) -> None:
        def all_said() -> bool:
            if obstacle := self.proxies.obstacle():
                hint = next((hint for cause, hint in _HINTS.items() if cause in obstacle), "")
                raise FaultError(f"The proxy cannot start: {obstacle.rstrip('.')}. {hint}".strip())
            self.check()
            return sum(line.revision >= revision for line in self.proxies.said(event)) >= self._proxy.count

        if not self.proxies.wait(all_said, seconds):
            errors = [line.error for line in self.proxies.said("retrying") + self.proxies.said("unreadable")]
            raise FaultError(f"The proxy was not {event} within {seconds:g} s. {' '.join(errors[:1])}".strip())
