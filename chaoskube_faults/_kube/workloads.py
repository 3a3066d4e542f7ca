"""A selection of pods, with the controllers that should keep them running."""

from dataclasses import dataclass
from typing import Self

from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_shared import kube, objects
from chaoskube_shared.kube import Api, Json, Resource, tolerating
from chaoskube_shared.view import Query

from .model import KINDS, Application, Workload
from .permissions import needs
from .pod_state import State, state_of

CONTROLLERS = tuple(kind.resource for kind in KINDS.values() if kind.is_controller and kind.is_built_in)
CUSTOM_CONTROLLERS = tuple(kind.resource for kind in KINDS.values() if kind.is_controller and not kind.is_built_in)
TO_READ_WORKLOADS = needs("target", "list watch", kube.PODS, kube.EVENTS, *CONTROLLERS)

_METADATA = ("name", "namespace", "uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")
_CONDITIONS = ("Ready", "ContainersReady", "PodScheduled")


def only(mapping: Json, *keys: str) -> Json:
    return {key: mapping[key] for key in keys if key in mapping}


def slim_pod(pod: Json) -> Json:
    """What the probes read. Ten thousand whole pods would take several hundred megabytes."""
    metadata, status = pod["metadata"], pod.get("status", {})
    slim_status = only(status, "phase", "reason", "message")
    slim_status["conditions"] = [c for c in status.get("conditions") or () if c["type"] in _CONDITIONS]
    for key in ("initContainerStatuses", "containerStatuses"):
        slim_status[key] = [only(container, "name", "state", "image", "started") for container in status.get(key, ())]
    spec = only(pod["spec"], "nodeName", "terminationGracePeriodSeconds", "readinessGates", "schedulingGates")
    if "initContainers" in pod["spec"]:
        spec["initContainers"] = [only(found, "name", "restartPolicy") for found in pod["spec"]["initContainers"]]
    return {
        "kind": "Pod",
        "metadata": only(metadata, *_METADATA, "ownerReferences", "finalizers", "labels"),
        "spec": spec,
        "status": slim_status,
    }


def slim_node(node: Json) -> Json:
    return {
        "kind": "Node",
        "metadata": only(node["metadata"], *_METADATA, "labels"),
        "spec": only(node["spec"], "unschedulable", "taints"),
        "status": only(node["status"], "conditions", "allocatable", "nodeInfo"),
    }


def controllers_in(api: Api, ns: str | None) -> list[Resource]:
    """Return the kinds of controller to read: Kubernetes' own, and those custom ones that can be listed here."""
    found = list(CONTROLLERS)
    for resource in CUSTOM_CONTROLLERS:
        with tolerating(403, 404):
            api.get(resource.at(ns), limit=1)
            found.append(resource)
    return found


def pod_query(ns: str | None, selector: LabelSelector) -> Query:
    return Query(kube.PODS, ns, str(selector), keep=slim_pod)


def node_query(selector: LabelSelector) -> Query:
    return Query(kube.NODES, labels=str(selector), keep=slim_node)


def event_query(ns: str | None, **fields: str) -> Query:
    return Query(kube.EVENTS, ns, fields=",".join(f"{key}={value}" for key, value in fields.items()))


def selection_queries(api: Api, ns: str | None, selector: LabelSelector) -> list[Query]:
    """Controllers are chosen by their pods' labels, which the API server cannot filter on."""
    return [pod_query(ns, selector), *(Query(resource, ns) for resource in controllers_in(api, ns))]


def selection_name(ns: str, selector: LabelSelector) -> str:
    return f"{selector} in {ns}" if selector else f"namespace {ns}"


@dataclass(frozen=True)
class Selection:
    selector: LabelSelector
    pods: list[Json]  # without those that have finished, unless they are Terminating
    controllers: list[Workload]

    @classmethod
    def of(cls, selector: LabelSelector, lists: list[list[Json]]) -> Self:
        """From the lists of `selection_queries`."""
        pods = [pod for pod in lists[0] if state_of(pod) != State.FINISHED]
        application = Application(item for found in lists[1:] for item in found)
        owners = {(objects.controller_of(pod) or {}).get("uid") for pod in pods}
        chosen = (one for one in application.controllers if selector.matches(one.pod.labels) or one.uid in owners)
        return cls(selector, pods, [one for one in chosen if not objects.is_terminating(one.raw)])

    @classmethod
    def read(cls, api: Api, ns: str | None, selector: LabelSelector) -> Self:
        return cls.of(selector, [query.list(api) for query in selection_queries(api, ns, selector)])

    @property
    def workloads(self) -> list[Workload]:
        """The controllers, without the ReplicaSets that a chosen Deployment manages."""
        chosen = {one.uid for one in self.controllers}
        return [one for one in self.controllers if one.owner_uid not in chosen]

    @property
    def live_pods(self) -> list[Json]:
        return [pod for pod in self.pods if not objects.is_terminating(pod)]

    @property
    def missing(self) -> int:
        """How many more pods the workloads want. One that has yet to see its latest change counts as wanting one."""
        whole = [item for item in self.workloads if self.covers(item)]
        owned = sum(1 for pod in self.live_pods if objects.controller_of(pod))
        return max(
            sum(one.replicas for one in whole) - owned, int(not all(one.is_observed for one in self.controllers))
        )

    def covers(self, workload: Workload) -> bool:
        """False if the selector picks only some of its pods."""
        return self.selector.matches(workload.pod.labels)

    def __bool__(self) -> bool:
        return bool(self.pods or self.controllers)

    def concerned_by(self, events: list[Json]) -> list[Json]:
        """The events about these objects, and about pods of these controllers that have gone since."""
        uids = {pod["metadata"]["uid"] for pod in self.pods} | {one.uid for one in self.controllers}
        makers = {one.name for one in self.controllers}

        def concerns(subject: Json) -> bool:
            made = subject.get("kind") == "Pod" and subject["name"].rpartition("-")[0] in makers
            return made or subject.get("uid") in uids

        return [event for event in events if concerns(event["involvedObject"])]
