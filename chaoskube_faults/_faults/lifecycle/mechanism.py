"""Defines what a fault is built from. Each mechanism has its own way to inject, confirm, count and undo."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import NamedTuple

from chaoskube_faults._faults.records.base_run import ClusterAccess
from chaoskube_faults._faults.records.installation import Installation
from chaoskube_faults._faults.records.writer import who_am_i
from chaoskube_faults._inputs.images import Image
from chaoskube_faults._inputs.settings import Settings
from chaoskube_faults._kube import record
from chaoskube_faults._kube.permissions import Needs, as_rules
from chaoskube_shared.lines import Totals
from chaoskube_shared.rules import Rules
from chaoskube_shared.spans import Span
from chaoskube_shared.undo import UndoStep


class ProxyLocation(NamedTuple):
    """This says where a fault's own objects go."""

    name: str
    namespace: str
    temporary: bool  # the namespace is made for the fault
    image: Image


class Mechanism:
    def __init__(self, addon: str, location: ProxyLocation, rules: Rules) -> None:
        self.addon = addon
        self.location = location
        self.rules = rules
        self.nodes: list[str] = []  # a proxy on each; with none, one proxy anywhere
        self.daemon_on: list[str] = []  # where its proxies outlast a drain
        self.avoids: list[str] = []  # nodes that it disturbs, which proxies keep off
        self.keeps_off: list[str] = []  # those, and the ones that the run's other faults disturb
        self.hits_every_pod_of: list[tuple[str, str]] = []  # workloads, by namespace and title
        self.rejects = False  # what it hits is refused, and not just delayed
        self.host_paths: list[record.HostPath] = []
        self.certificates: dict[str, str] = {}  # a Service's name, and the key that it presents
        self.secret_files: dict[str, str] = {}  # for the proxy, and kept out of the record
        self.grants: Needs = frozenset()  # what the proxy may do besides ending its fault
        self.target_ns: str | None = None  # where grants with the scope "target" count; None for everywhere
        self.undo_seconds = 0.0  # what undo may need beyond the setting `undo_timeout`
        self.creates: list[str] = []  # for `plan`
        self.replaced_pods: Span | None = None  # when it did so, before the fault began
        self.undo_replaces_pods = False  # and that is no part of what the fault tests

    def prepare(self, installation: Installation) -> None:
        """Do what must be done once the record and the namespace exist, and before any proxy does."""

    def engage(self, installation: Installation) -> None:
        """Put the fault in force once the proxies follow the rules, and wait until that is confirmed."""

    def confirm_change(self, installation: Installation) -> None:
        """Wait until a change of the rules is confirmed to be in force."""

    def proceed(self, installation: Installation, in_force: Callable[[], bool]) -> list[str]:
        """Do or await what follows once the fault is in force. Return what the user should know."""
        return []

    def count(self, totals: Sequence[Totals]) -> int:
        return sum(found.hits for found in totals)

    def undo_steps(self) -> list[UndoStep]:
        """Return the steps that undo the present rules."""
        return []

    def close(self) -> None:
        """Let go of what the runner holds, once the fault is undone."""

    @property
    def cluster_grants(self) -> Needs:
        return frozenset(need for need in self.grants if need.scope == "cluster" or not self.target_ns)

    def new_record(
        self, access: ClusterAccess, action: str, summary: str, exclusive: Sequence[record.Reservation] = ()
    ) -> record.Record:
        return record.Record(
            name=self.location.name,
            action=action,
            summary=summary,
            run=access.run.id,
            started_by=who_am_i(access.api),
            proxy=self.proxy_spec(access.settings),
            rules=asdict(self.rules),
            undo=self.undo_steps(),
            exclusive=list(exclusive),
        )

    def proxy_spec(self, settings: Settings) -> record.ProxySpec:
        tolerations = settings.proxy_tolerations
        if tolerations is None:
            tolerations = [{"operator": "Exists"}] if self.nodes else []
        return record.ProxySpec(
            addon=self.addon,
            namespace=self.location.namespace,
            temporary=self.location.temporary,
            nodes=self.nodes,
            host_paths=self.host_paths,
            services=list(self.certificates),
            has_secret=bool(self.secret_files),
            role=record.Role(self.target_ns, as_rules(need for need in self.grants if need.scope == "target")),
            image=str(self.location.image),
            pull_secret=settings.proxy_pull_secret,
            tolerations=tolerations,
            resources=settings.proxy_resources,
            undo_seconds=self.undo_seconds,
            daemon_on=self.daemon_on,
            avoids=self.keeps_off,
            priority_class=settings.proxy_priority_class,
        )
