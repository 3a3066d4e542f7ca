"""One environment to audit: the objects, from manifests or from a cluster, and the workloads among them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from chaoskube_faults._kube import Json, objects
from chaoskube_faults._kube.api_versions import NEWEST
from chaoskube_faults._kube.model import (
    Application,
    Identity,
    KubeObject,
    Workload,
    identity_of,
    is_modelled,
)
from chaoskube_faults._kube.model.base import is_test_hook, version_of
from chaoskube_faults._kube.model.nodes import ZONE
from chaoskube_faults._sources import Manifest, Omission, Reading
from chaoskube_faults._sources.manifest import of_kind

from . import coverage

if TYPE_CHECKING:
    from chaoskube_faults._kube.client.connect import Cluster

USUAL_NODES = 2
SKIPPED = "Skipped"  # how a note on a file that holds nothing to audit begins


@dataclass(frozen=True)
class Fleet:
    manifests: list[Manifest]
    notes: list[str] = field(default_factory=list)
    is_from_files: bool = True
    omissions: list[Omission] = field(default_factory=list)
    kubernetes: str = NEWEST
    environment: str | None = None
    assumes: tuple[str, ...] = ()  # for all its findings
    with_zones: bool = False  # the loss of a zone is audited
    counting_notes: list[str] = field(default_factory=list)  # those of `notes` that count the objects left out

    @classmethod
    def of(cls, read: Reading, kubernetes: str = NEWEST) -> Self:
        """Build the fleet from what was read, and account for all of it that will not be judged."""
        last = {manifest.identity: manifest for manifest in read.manifests}
        notes = [*(f"{SKIPPED} {what}." for what in read.skipped), *read.notes]
        fleet = cls(
            list(last.values()),
            notes,
            omissions=list(read.omissions),
            kubernetes=kubernetes,
            environment=read.environment,
            assumes=tuple(read.assumes),
        )
        omissions, left_out = coverage.account_for(fleet.manifests, fleet.application, fleet.workloads)
        fleet.omissions.extend(omissions)
        fleet.counting_notes.extend(left_out)
        fleet.notes.extend([*left_out, *coverage.selecting_nothing(fleet.application)])
        return fleet

    @classmethod
    def in_cluster(cls, api: "Cluster", namespaces: Sequence[str]) -> Self:
        """Read the fleet from these namespaces, or with none from all but the system's."""
        from chaoskube_faults._faults.activities import guards  # slow to import, and files do not need them
        from chaoskube_faults._sources import cluster

        reading = cluster.read_cluster(api, namespaces, guards.is_system)
        zones = {objects.labels_of(node.content).get(ZONE) for node in of_kind(reading.manifests, "Node")} - {None}
        return replace(cls.of(reading, api.version), is_from_files=False, with_zones=len(zones) > 1)

    @cached_property
    def application(self) -> Application:
        items = (manifest.content for manifest in self.manifests if not manifest.made_by)
        return Application(
            items,
            node_count=USUAL_NODES,
            kubernetes=version_of(self.kubernetes),
            is_from_a_cluster=not self.is_from_files,
            with_zones=self.with_zones,
        )

    @cached_property
    def workloads(self) -> list[Workload]:
        """The workloads to audit. Left out are those scaled to zero, Helm's test hooks, and any without a template."""
        found = (one for one in self.application.workloads if one.replicas and one.pod.containers)
        audited = (one for one in found if not is_test_hook(one.annotations))
        return sorted(audited, key=lambda workload: workload.key)

    @cached_property
    def _by_identity(self) -> dict[Identity, Manifest]:
        return {identity_of(manifest.content): manifest for manifest in self.manifests if is_modelled(manifest.content)}

    def manifest_of(self, item: KubeObject) -> Manifest:
        return self._by_identity[item.identity]

    def with_objects(self, items: Iterable[Json]) -> Self:
        """Return a copy with these objects added or replaced."""
        new = {identity_of(item): item for item in items}
        kept = [
            replace(found, content=new.pop(identity_of(found.content), found.content))
            if is_modelled(found.content)
            else found
            for found in self.manifests
        ]
        return replace(self, manifests=kept + [Manifest(item, "a fix") for item in new.values()])
