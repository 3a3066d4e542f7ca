"""What is audited: the objects, from manifests or from a cluster, and the workloads among them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._incidents.changes import Change, changed, identity_of
from chaoskube_faults._incidents.subject import Subject, subjects_of
from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube import Api, Json, kube, objects
from chaoskube_faults._sources import Manifest, Omission, Reading, cluster

from . import coverage

_READ = {
    (found.group, found.kind): found
    for found in (*cluster.WORKLOADS, *cluster.BESIDE_THEM, *cluster.ACROSS_THE_CLUSTER)
}
_NEVER_IN_SERVICE = ("test", "test-success", "test-failure")


@dataclass(frozen=True)
class Fleet:
    manifests: list[Manifest]
    notes: list[str] = field(default_factory=list)
    is_from_files: bool = True
    omissions: list[Omission] = field(default_factory=list)

    @classmethod
    def of(cls, read: Reading) -> Self:
        """Of two objects with one name, the later counts, as when both are applied."""
        last = {manifest.identity: manifest for manifest in read.manifests}
        notes = [*(f"Skipped {what}." for what in read.skipped), *read.notes]
        fleet = cls(list(last.values()), notes, omissions=list(read.omissions))
        workloads = (fleet.manifest_of(subject.written) for subject in fleet.subjects)
        omissions, left_out = coverage.account_for(fleet.manifests, workloads, resource_of)
        fleet.omissions.extend(omissions)
        fleet.notes.extend(left_out)
        return fleet

    @classmethod
    def in_cluster(cls, api: Api, namespaces: Sequence[str]) -> Self:
        """With no `namespaces`, all but the system's."""
        return replace(cls.of(cluster.read_cluster(api, namespaces, guards.is_system)), is_from_files=False)

    @cached_property
    def read(self) -> list[Manifest]:
        """The objects that predictions look at."""
        return [manifest for manifest in self.manifests if resource_of(manifest)]

    @cached_property
    def subjects(self) -> list[Subject]:
        """Without those that want no pod, and a chart's tests."""
        with self.blaming(None):
            found = subjects_of(manifest.content for manifest in self.read)
        hooks = (objects.annotations_of(subject.written).get("helm.sh/hook") for subject in found)
        return [
            subject
            for subject, hook in zip(found, hooks, strict=True)
            if subject.replicas and hook not in _NEVER_IN_SERVICE
        ]

    @cached_property
    def _by_identity(self) -> dict[tuple[str, str, str], Manifest]:
        return {identity_of(manifest.content): manifest for manifest in self.read}

    def manifest_of(self, item: Json) -> Manifest:
        return self._by_identity[identity_of(item)]

    def with_changes(self, changes: Iterable[Change]) -> Self:
        by_target: dict[tuple[str, str, str], list[Change]] = {}
        for change in changes:
            by_target.setdefault(change.target, []).append(change)
        patched = [
            replace(found, content=changed(found.content, by_target.pop(identity_of(found.content), ())))
            if resource_of(found)
            else found
            for found in self.manifests
        ]
        return replace(self, manifests=patched + [Manifest(new[-1].content, "a fix") for new in by_target.values()])

    @contextmanager
    def blaming(self, subject: Subject | None) -> Iterator[None]:
        """No API server has seen these objects, so a field may hold anything."""
        try:
            yield
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            where = (
                f"{self.manifest_of(subject.written).place}: {subject.title}, or its budget or Service,"
                if subject
                else "An object"
            )
            raise Refused(f"{where} has a field that Kubernetes would refuse: {error!r}") from error


def resource_of(manifest: Manifest) -> kube.Resource | None:
    return _READ.get((manifest.content["apiVersion"].rpartition("/")[0], manifest.content["kind"]))
