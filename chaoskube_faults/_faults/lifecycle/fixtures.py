"""Creates an experiment's own objects. They have a record of their own, so that they go when the run does.

A run that people attend has that record from its start, even with no workload, so that they can reach it.
"""

import threading
from contextlib import suppress

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.records.base_run import ClusterAccess
from chaoskube_faults._faults.records.cleanup import Cleanup
from chaoskube_faults._faults.records.writer import TO_KEEP_RECORDS, RecordWriter, who_am_i
from chaoskube_faults._kube import ApiError, Json, Query, kube, objects, record, wait_until
from chaoskube_faults._kube.discovery import find_kind
from chaoskube_faults._kube.model import workload_of
from chaoskube_faults._kube.permissions import needs

RUN_LABEL = "chaoskube-faults/run"
TO_CREATE_FIXTURES = TO_KEEP_RECORDS | needs("cluster", "update", kube.CLUSTER_ROLES, sub="finalizers")
TO_CREATE_FIXTURES |= needs("cluster", "get", kube.NAMESPACES)


class Fixtures:
    def __init__(self, access: ClusterAccess) -> None:
        self._access = access
        self._residue: list[str] | None = None
        written = record.Record(
            name=record.fixtures_record_name(access.run.id),
            action="create_workloads",
            summary="the experiment's temporary objects",
            run=access.run.id,
            started_by=who_am_i(access.api),
        )
        self._is_bare = True
        self._writer = RecordWriter(access, written, lambda: record.Heartbeat(bare=self._is_bare))
        self._created: Json | None = None
        self._creating = threading.Lock()

    @property
    def is_deleted(self) -> bool:
        return self._writer.requests.is_deleted

    def open(self) -> Json:
        with self._creating:
            self._created = self._created or self._writer.create()
            return self._created

    def add(self, manifests: list[Json], ns: str) -> list[str]:
        was_announced, self._is_bare = self._is_bare and self._created, False
        if was_announced:
            self._writer.beat()
        record_role, api, titles = self.open(), self._access.api, []
        for manifest in sorted(manifests, key=lambda manifest: manifest["kind"] != "Namespace"):
            served = find_kind(api, manifest)
            metadata = manifest["metadata"] | {
                "namespace": manifest["metadata"].get("namespace", ns) if served.namespaced else None,
                "labels": objects.labels_of(manifest) | record.OURS | {RUN_LABEL: self._access.run.id},
                "ownerReferences": [record.reference_to(record_role) | {"blockOwnerDeletion": True}],
            }
            body = manifest | {"metadata": metadata}
            workload = workload_of(manifest)
            if workload and workload.claim_templates:  # by default its claims and their disks would stay
                body["spec"] = body["spec"] | {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}
            try:
                api.create(served.resource, body, timeout=60, fieldValidation="Strict")
            except ApiError as error:
                raise FaultError(f"Cannot create {objects.title_of(manifest)}: {error}") from error
            if manifest["kind"] == "Namespace":  # a pod is refused until its service account exists
                wait_until(api, Query(kube.SERVICE_ACCOUNTS, objects.name_of(manifest)), bool, 30)
            titles.append(objects.title_of(manifest))
        return titles

    def remove(self) -> list[str]:
        if self._is_bare:  # it owns nothing, so garbage collection need not be awaited
            self._writer.silence()
            with suppress(ApiError):
                self._access.api.delete(self._writer.record.path)
                return []
            if not self._created:  # it was not allowed
                return []
        if self._residue is None:
            timeout = self._access.settings.undo_timeout
            self._residue = Cleanup(self._access.api, self._created or {}, self._writer.record, timeout).undo()
            self._writer.silence()
        return self._residue
