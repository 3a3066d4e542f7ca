"""A selection of pods, with the controllers that should keep them running."""

from dataclasses import dataclass
from typing import Self

from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_shared import kube, objects
from chaoskube_shared.kube import Api, Json
from chaoskube_shared.view import Query

from .permissions import needs
from .pod_state import State, state_of

CONTROLLERS = (
    kube.DEPLOYMENTS,
    kube.REPLICA_SETS,
    kube.STATEFUL_SETS,
    kube.DAEMON_SETS,
    kube.REPLICATION_CONTROLLERS,
)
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


def template_of(workload: Json) -> Json:
    spec = workload.get("spec", {})
    return template_of(spec["jobTemplate"]) if "jobTemplate" in spec else spec.get("template") or {}


def claim_templates(workload: Json) -> list[Json]:
    return (workload["kind"] == "StatefulSet" and workload.get("spec", {}).get("volumeClaimTemplates")) or []


def wanted_replicas(workload: Json) -> int:
    if workload["kind"] == "DaemonSet":
        # One that the controller has not seen yet, or that is still a manifest, wants at least one.
        status = workload.get("status", {})
        return int(status["desiredNumberScheduled"]) if status.get("observedGeneration") else 1
    return int(workload["spec"].get("replicas", 1))


def is_observed(workload: Json) -> bool:
    return bool(workload["status"].get("observedGeneration", 0) >= workload["metadata"]["generation"])


def pod_query(ns: str | None, selector: LabelSelector) -> Query:
    return Query(kube.PODS, ns, str(selector), keep=slim_pod)


def node_query(selector: LabelSelector) -> Query:
    return Query(kube.NODES, labels=str(selector), keep=slim_node)


def event_query(ns: str | None, **fields: str) -> Query:
    return Query(kube.EVENTS, ns, fields=",".join(f"{key}={value}" for key, value in fields.items()))


def selection_queries(ns: str | None, selector: LabelSelector) -> list[Query]:
    """Controllers are chosen by their pods' labels, which the API server cannot filter on."""
    return [pod_query(ns, selector), *(Query(resource, ns) for resource in CONTROLLERS)]


def selection_name(ns: str, selector: LabelSelector) -> str:
    return f"{selector} in {ns}" if selector else f"namespace {ns}"


@dataclass(frozen=True)
class Selection:
    selector: LabelSelector
    pods: list[Json]  # without those that have finished, unless they are Terminating
    controllers: list[Json]

    @classmethod
    def of(cls, selector: LabelSelector, lists: list[list[Json]]) -> Self:
        """From the lists of `selection_queries`."""
        pods = [pod for pod in lists[0] if state_of(pod) != State.FINISHED]
        controllers = [item for found in lists[1 : len(CONTROLLERS) + 1] for item in found]
        owners = {(objects.controller_of(pod) or {}).get("uid") for pod in pods}
        chosen = [
            item
            for item in controllers
            if selector.matches(objects.labels_of(template_of(item))) or item["metadata"]["uid"] in owners
        ]
        return cls(selector, pods, [item for item in chosen if not objects.is_terminating(item)])

    @classmethod
    def read(cls, api: Api, ns: str | None, selector: LabelSelector) -> Self:
        return cls.of(selector, [query.list(api) for query in selection_queries(ns, selector)])

    @property
    def workloads(self) -> list[Json]:
        """The controllers, without the ReplicaSets that a chosen Deployment manages."""
        chosen = {item["metadata"]["uid"] for item in self.controllers}
        return [item for item in self.controllers if (objects.controller_of(item) or {}).get("uid") not in chosen]

    @property
    def live_pods(self) -> list[Json]:
        return [pod for pod in self.pods if not objects.is_terminating(pod)]

    @property
    def missing(self) -> int:
        """How many more pods the workloads want. One that has yet to see its latest change counts as wanting one."""
        whole = [item for item in self.workloads if self.covers(item)]
        owned = sum(1 for pod in self.live_pods if objects.controller_of(pod))
        return max(sum(map(wanted_replicas, whole)) - owned, int(not all(map(is_observed, self.controllers))))

    def covers(self, workload: Json) -> bool:
        """False if the selector picks only some of its pods."""
        return self.selector.matches(objects.labels_of(template_of(workload)))

    def __bool__(self) -> bool:
        return bool(self.pods or self.controllers)

    def concerned_by(self, events: list[Json]) -> list[Json]:
        """The events about these objects, and about pods of these controllers that have gone since."""
        uids = {item["metadata"]["uid"] for item in (*self.pods, *self.controllers)}
        makers = {objects.name_of(item) for item in self.controllers}

        def concerns(subject: Json) -> bool:
            made = subject.get("kind") == "Pod" and subject["name"].rpartition("-")[0] in makers
            return made or subject.get("uid") in uids

        return [event for event in events if concerns(event["involvedObject"])]
