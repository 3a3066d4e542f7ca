"""Watches what people change in the cluster during a run, for its debrief. It never reads a Secret.

Field managers tell who made an edit. A deletion names nobody, so a pod's counts only if nothing else explains it.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple, Self

from chaoskube_faults._faults.lifecycle.fault import ActiveFault
from chaoskube_faults._faults.steering.steering_log import LogEntry, RecordedTriggerKind
from chaoskube_faults._inputs.toolkit import Document
from chaoskube_faults._kube import Api, ApiError, Json, Query, View, kube, objects, record
from chaoskube_faults._kube.model import KINDS
from chaoskube_faults._kube.model.autoscalers import HorizontalPodAutoscaler
from chaoskube_faults._kube.owners import maker_of
from chaoskube_faults._kube.workloads import CONTROLLERS, only
from chaoskube_faults._runs.steps import is_ours

from . import edits

_IN_A_NAMESPACE = (*CONTROLLERS, kube.SERVICES, kube.CONFIG_MAPS, kube.BUDGETS, kube.QUOTAS)
_NOT_PEOPLE = (objects.MANAGER, "kube-controller-manager", "kube-apiserver", "kubelet", "k3s")
_SAME_MOMENT = 2  # two watches may hear of one cause this many seconds apart
_MAX_CHANGES = 500


class _Seen(NamedTuple):
    entry: LogEntry
    item: Json
    is_deletion: bool = False


class TeamChanges:
    def __init__(self, api: Api, namespaces: Sequence[str]) -> None:
        self._api = api
        self._queries = [Query(kind, keep=edits.essence_of) for kind in (kube.NODES, kube.MUTATING, kube.VALIDATING)]
        for ns in namespaces:
            self._queries += [
                Query(kind, ns, keep=edits.essence_of) for kind in (*_IN_A_NAMESPACE, HorizontalPodAutoscaler.resource)
            ]
            self._queries.append(Query(kube.PODS, ns, keep=_keep_pod))
        self._views = ExitStack()
        self._known: dict[str, Json] = {}
        self._listed: set[Query] = set()
        self._seen: list[_Seen] = []
        self._reshaped: dict[str, list[float]] = {}  # when each controller's own spec changed
        self.unwatched: set[str] = set()

    def __enter__(self) -> Self:
        for query in self._queries:
            try:
                self._views.enter_context(View(self._api, query, listener=lambda *news, q=query: self._hear(q, *news)))
                self._listed.add(query)
            except ApiError:
                self.unwatched.add(query.resource.plural)
        return self

    def __exit__(self, *_: object) -> None:
        self._views.close()

    def entries(self, journal: Document, faults: Sequence[ActiveFault]) -> Iterator[LogEntry]:
        """Yield the changes that people made. What the experiment, its faults and controllers did is left out."""
        runs = [run for run in journal["run"] + journal["rollbacks"] if run["activity"]["type"] == "action"]
        outputs = str([run.get("output") for run in runs])
        foreign = [
            (objects.epoch(run["start"]), objects.epoch(run["end"]) + 1)
            for run in runs
            if "end" in run and not is_ours(run["activity"])
        ]
        for seen in list(self._seen):
            at = seen.entry["at"]
            if any(began <= at <= ended for began, ended in foreign):
                continue
            if seen.item["kind"] == "Pod" and (objects.name_of(seen.item) in outputs or self._was_replaced(seen)):
                continue
            if not (seen.is_deletion and _was_undone(seen, faults)):
                yield seen.entry

    def _was_replaced(self, seen: _Seen) -> bool:
        owner = objects.controller_of(seen.item) or {}
        return any(abs(at - seen.entry["at"]) <= _SAME_MOMENT for at in self._reshaped.get(owner.get("uid", ""), ()))

    def _hear(self, query: Query, item: Json, gone: bool) -> None:
        uid = item["metadata"]["uid"]
        before, self._known[uid] = self._known.get(uid), item
        if gone:
            del self._known[uid]
        if query not in self._listed or (before and objects.is_terminating(before)):
            return
        is_deleted = gone or objects.is_terminating(item)
        if item["kind"] == "Pod":
            if is_deleted and self._may_be_by_hand(item):
                self._keep(item, "deleted", is_deletion=True, trigger="deletion", of=maker_of(item))
        elif is_deleted or not before or before["content"] != item["content"]:
            self._reshaped.setdefault(uid, []).append(time.time())
            if item["kind"] != "ReplicaSet":
                self._hear_change(before, item, is_deleted=is_deleted)

    def _hear_change(self, before: Json | None, item: Json, *, is_deleted: bool) -> None:
        if is_deleted:
            self._keep(item, "deleted", is_deletion=True)
        elif (writer := edits.writer_of(before, item)) in _NOT_PEOPLE:
            return
        elif not before:
            self._keep(item, "created", writer)
        elif not (writer == "" and (item["kind"] == "Node" or item["kind"].endswith("WebhookConfiguration"))):
            templates = [found["content"].get("spec", {}).get("template") for found in (before, item)]
            what = edits.told(before, item)
            trigger: RecordedTriggerKind | None = None
            if templates[0] != templates[1]:
                trigger = "restart" if what == edits.RESTARTED else "rollout"
            self._keep(item, what, writer, trigger=trigger, of=objects.title_of(item))
        elif before["content"].get("spec", {}).get("unschedulable") and not item["content"]["spec"].get(
            "unschedulable"
        ):
            self._keep(item, "uncordoned", is_deletion=True)

    def _may_be_by_hand(self, pod: Json) -> bool:
        owner = objects.controller_of(pod) or {}
        if pod["disrupted"] or owner.get("kind") == "Job" or _is_ours(pod):
            return False
        if not owner:
            return True
        if not (controller := self._known.get(owner["uid"])):
            return False  # it went with its owner, or that cannot be seen
        status = controller["status"]
        wanted = status.get("desiredNumberScheduled", controller["content"]["spec"].get("replicas", 1))
        if KINDS[owner["kind"]].has_numbered_pods and int(objects.name_of(pod).rpartition("-")[2]) >= wanted:
            return False
        updated = status.get("updatedReplicas", status.get("updatedNumberScheduled", 0))
        return bool(owner["kind"] in (kube.REPLICA_SETS.kind, kube.REPLICATION_CONTROLLERS.kind) or updated >= wanted)

    def _keep(
        self,
        item: Json,
        what: str,
        by: str = "",
        *,
        is_deletion: bool = False,
        trigger: RecordedTriggerKind | None = None,
        of: str = "",
    ) -> None:
        ns = item["metadata"].get("namespace")
        place = f" in {ns}" if ns else ""
        entry = LogEntry(at=time.time(), kind="change", text=f"{objects.title_of(item)}{place}: {what}")
        if by:
            entry["by"] = by
        if trigger and not of.startswith("pod/"):
            entry["trigger"] = {"kind": trigger, "ns": ns, "workload": of}
        if len(self._seen) < _MAX_CHANGES:
            self._seen.append(_Seen(entry, item, is_deletion))


def _was_undone(seen: _Seen, faults: Sequence[ActiveFault]) -> bool:
    """Return whether the change came from the end of a fault, which removes its objects and lifts its cordon."""
    name = objects.labels_of(seen.item).get(record.FAULT_LABEL)
    if not name and seen.item["kind"] != "Node":
        return False
    title, injected = objects.title_of(seen.item), [fault for fault in faults if fault.result["began"]]
    candidates = [fault for fault in injected if fault.result["name"] == name or title in fault.result["targets"]]
    if not candidates:
        return bool(name)  # another run's
    return any(
        (ended := fault.result["ended"])
        and ended < seen.entry["at"] + _SAME_MOMENT
        and not (fault.end_reason and fault.end_reason.by_hand == "revert")
        for fault in candidates
    )


def _is_ours(item: Json) -> bool:
    return objects.labels_of(item).get(record.MANAGED_BY) == objects.MANAGER


def _keep_pod(pod: Json) -> Json:
    return {
        "kind": "Pod",
        "metadata": only(pod["metadata"], "name", "namespace", "uid", "labels", "ownerReferences", "deletionTimestamp"),
        "disrupted": objects.is_true(pod, "DisruptionTarget"),
    }
