"""Holds the undo steps that a record can name. Each is idempotent, and raises `NotYet` until its work is verified.

An `op` never changes its meaning, so a step that a newer release wrote is either known or not taken.
"""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

from . import attachments, finalizers, pod_sandboxes
from .kube import ATTACHMENTS, ENDPOINT_SLICES, NODES, Api, Json, tolerating
from .names import DNS_LABEL
from .objects import field_at, is_true, labels_of, name_of, nested
from .redirection import Redirection
from .replacement import INJECTED_GRACE_LABEL, replace_pods
from .stored import read
from .view import Query, wait_until

_RESYNC = "chaoskube-faults/resync"
_CONTROLLERS_SLICES = "endpointslice.kubernetes.io/managed-by=endpointslice-controller.k8s.io"
_RESYNC_SECONDS = 20
_RETURN_SECONDS = 15
_TAINTS_OF_A_LOST_NODE = {"node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready"}


class NotYet(Exception):
    """Something is still there. `remedy` is a command that gets past what is in the way, if one is known."""

    def __init__(self, message: str, remedy: str | None = None) -> None:
        super().__init__(message)
        self.remedy = remedy


@dataclass(frozen=True, kw_only=True)
class UndoStep(ABC):
    op: str

    @abstractmethod
    def take(self, api: Api) -> list[str]:
        """Take the step, and return what the user should know."""


@dataclass(frozen=True, kw_only=True)
class Delete(UndoStep):
    op: str = "delete"
    path: str

    def take(self, api: Api) -> list[str]:
        api.delete(self.path)
        return []


@dataclass(frozen=True, kw_only=True)
class RestoreField(UndoStep):
    """This restores a field. A value that someone else set meanwhile stays."""

    op: str = "restore-field"
    path: str
    keys: list[str]
    ours: Any
    original: Any

    def take(self, api: Api) -> list[str]:
        if not (found := api.find(self.path)) or (current := field_at(found, self.keys)) == self.original:
            return []
        if current != self.ours:
            return [
                f"Someone set {'.'.join(self.keys)} of {found['metadata']['name']} during the fault, so that value was "
                "kept and the original was not restored."
            ]
        patch = nested(self.keys, self.original)
        patch.setdefault("metadata", {})["resourceVersion"] = found["metadata"]["resourceVersion"]
        api.patch(self.path, patch)
        return []


@dataclass(frozen=True, kw_only=True)
class RestoreWebhooks(Redirection, UndoStep):
    op: str = "restore-webhooks"

    def take(self, api: Api) -> list[str]:
        return self.restore(api)


@dataclass(frozen=True, kw_only=True)
class ReplacePods(UndoStep):
    """This evicts the pods that the fault has altered, and marked with its name under `label`."""

    label: ClassVar[str] = INJECTED_GRACE_LABEL
    problem: ClassVar[str] = "still carries the injected grace period"
    op: str = "replace-pods"
    ns: str
    fault: str

    def take(self, api: Api) -> list[str]:
        if remaining := replace_pods(
            api, self.ns, lambda pod: labels_of(pod).get(self.label) == self.fault, self.problem
        ):
            commands = [pod.remedy for pod in remaining if pod.remedy]
            raise NotYet("; ".join(pod.text for pod in remaining), " && ".join(commands) or None)
        return []


@dataclass(frozen=True, kw_only=True)
class ReplaceDnsPods(ReplacePods):
    label: ClassVar[str] = DNS_LABEL
    problem: ClassVar[str] = "still has the proxy as its name server"
    op: str = "replace-dns-pods"


@dataclass(frozen=True, kw_only=True)
class ResyncEndpoints(UndoStep):
    """This has the endpoints written anew, since a proxy that died took the changes that it held with it.

    A label of ours makes the controller write each slice anew, which takes the label off. That is the proof.
    """

    op: str = "resync-endpoints"
    ns: str
    service: str

    @property
    def selector(self) -> str:
        return f"kubernetes.io/service-name={self.service},{_CONTROLLERS_SLICES}"

    def take(self, api: Api) -> list[str]:
        slices = Query(ENDPOINT_SLICES, self.ns, self.selector)
        for found in slices.list(api):
            with tolerating(404):
                api.patch(ENDPOINT_SLICES.at(self.ns, name_of(found)), {"metadata": {"labels": {_RESYNC: "asked"}}})
        if not wait_until(api, slices, lambda found: all(_RESYNC not in labels_of(s) for s in found), _RESYNC_SECONDS):
            raise NotYet(
                f"the endpoints of service/{self.service} in {self.ns} have not been restored by the EndpointSlice "
                "controller"
            )
        return []


@dataclass(frozen=True, kw_only=True)
class ResyncAllEndpoints(ResyncEndpoints):
    op: str = "resync-all-endpoints"
    service: str = "*"

    @property
    def selector(self) -> str:
        return _CONTROLLERS_SLICES


@dataclass(frozen=True, kw_only=True)
class ReleaseAttachments(UndoStep):
    op: str = "release-attachments"
    fault: str

    def take(self, api: Api) -> list[str]:
        for attachment in Query(ATTACHMENTS).list(api):
            attachments.release(api, attachment, self.fault)
        return []


@dataclass(frozen=True, kw_only=True)
class RemoveFinalizer(UndoStep):
    """This removes our finalizer in all of the namespace, since an object's labels may have changed."""

    op: str = "remove-finalizer"
    ns: str
    resources: list[str]
    fault: str

    def take(self, api: Api) -> list[str]:
        finalizer = finalizers.finalizer_of(self.fault)
        for resource in (finalizers.HOLDABLE[plural] for plural in self.resources):
            for item in Query(resource, self.ns).list(api):
                if finalizers.carries(item, finalizer):
                    finalizers.remove_finalizer(api, resource, item, finalizer)
        return []


@dataclass(frozen=True, kw_only=True)
class AllowPodSandboxes(UndoStep):
    op: str = "allow-pod-sandboxes"
    ns: str
    fault: str

    def take(self, api: Api) -> list[str]:
        for pod in pod_sandboxes.marked_pods(self.ns, self.fault).list(api):
            pod_sandboxes.unmark(api, pod)
        return []


@dataclass(frozen=True, kw_only=True)
class AwaitNode(UndoStep):
    op: str = "await-node"
    name: str

    def take(self, api: Api) -> list[str]:
        def is_back(node: Json) -> bool:
            taints = {taint["key"] for taint in node["spec"].get("taints", ())}
            return is_true(node, "Ready") and not taints & _TAINTS_OF_A_LOST_NODE

        query = Query.named(NODES, self.name)
        if not wait_until(api, query, lambda found: all(map(is_back, found)), _RETURN_SECONDS):
            raise NotYet(f"node/{self.name} is no longer under the fault, but is not Ready yet")
        return [] if query.list(api) else [f"The node {self.name} left the cluster during the fault."]


@dataclass(frozen=True, kw_only=True)
class UnknownStep(UndoStep):
    def take(self, api: Api) -> list[str]:
        return [
            f"This version of chaoskube-faults does not know the undo step {self.op!r}, so that step was left to the "
            "fault's own pod."
        ]


_STEPS = (Delete, RestoreField, RestoreWebhooks, ReplacePods, ReplaceDnsPods, ResyncEndpoints, ResyncAllEndpoints)
_KNOWN: dict[str, type[UndoStep]] = {
    step.op: step for step in (*_STEPS, ReleaseAttachments, RemoveFinalizer, AllowPodSandboxes, AwaitNode)
}


def read_step(fields: Any) -> UndoStep:
    op = str(fields.get("op") if isinstance(fields, dict) else fields)
    with suppress(KeyError, ValueError):
        return read(_KNOWN[op], fields)
    return UnknownStep(op=op)


def take_steps(api: Api, steps: list[UndoStep], notes: set[str]) -> None:
    """Take the steps in order, since one may rely on an earlier one. Add to `notes` what the user should know."""
    for step in steps:
        notes.update(step.take(api))
