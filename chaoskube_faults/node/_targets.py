"""Finds the node of a fault, its pods, and the reasons to leave it alone."""

from collections.abc import Iterator

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.placement import usable_nodes
from chaoskube_faults._faults.lifecycle.plan import Objection, reservation
from chaoskube_faults._inputs import Missing, Refused, suggestion
from chaoskube_faults._inputs.phrases import some_of
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._kube import Json, Query, kube, objects, record

_CONTROL_PLANE = {f"node-role.kubernetes.io/{role}" for role in ("control-plane", "master", "etcd")}
_SOONEST_TAINT = 30  # a kubelet gives its runtime 30 s, and the controller 40 s from a heartbeat that may be 10 s old


def find_node(ctx: Context, spelling: str) -> Json:
    """Return the node. The last one that takes pods is refused, since the fault's undo runs on another."""
    name = spelling.rpartition("/")[2]
    if not (node := ctx.api.find(kube.NODES.at(name=name))):
        raise Missing(
            f"There is no node {name}{suggestion(name, map(objects.name_of, Query(kube.NODES).list(ctx.api)))}"
        )
    if not usable_nodes(ctx, avoid=[name]):
        raise Refused(
            f"No other node than {name} is Ready and schedulable, so its pods would have nowhere to go. Add or "
            "uncordon a node first."
        )
    return node | {"kind": "Node"}


def is_control_plane(node: Json) -> bool:
    return bool(_CONTROL_PLANE & objects.labels_of(node).keys())


def pods_on(node: Json, ns: str | None = None, labels: str | None = None) -> Query:
    return Query(kube.PODS, ns, labels, f"spec.nodeName={objects.name_of(node)}")


def would_move(pod: Json) -> bool:
    """Return whether a drain would evict the pod. Our own proxies do not count."""
    bound = (objects.controller_of(pod) or {}).get("kind") in ("DaemonSet", "Node")
    return not bound and record.FAULT_LABEL not in objects.labels_of(pod)


def objections_to(ctx: Context, node: Json, pods: list[Json]) -> Iterator[Objection]:
    name = objects.name_of(node)
    if guards.has_opted_out(node):
        yield Objection("opted-out", f"{name} has the label {guards.OPT_OUT}")
    for ns in sorted({pod["metadata"]["namespace"] for pod in pods}):
        for guard, reason in guards.of_place(ctx, ns):
            yield Objection(guard, f"{reason}, and has pods on {name}")


def one_sick_node() -> list[record.Reservation]:
    """Reserve the whole cluster, since two faults that take a node could each rely on the other's."""
    return reservation("silence", None, EVERYTHING)


def objections_to_evictions(pods: list[Json], taint: str, duration: float) -> Iterator[Objection]:
    impatient = (pod for pod in pods if _SOONEST_TAINT + _tolerated_seconds(pod["spec"], taint) < duration)
    if evicted := list(map(objects.title_of, impatient)):
        yield Objection(
            "node-eviction", f"The node would be not Ready for long enough for Kubernetes to evict {some_of(evicted)}"
        )


def _tolerated_seconds(pod_spec: Json, taint: str) -> float:
    """Return how long a pod stays on a node with this taint. Its first toleration that fits decides."""
    for toleration in pod_spec.get("tolerations", ()):
        if toleration.get("key", taint) == taint and toleration.get("effect", "NoExecute") == "NoExecute":
            return float(toleration.get("tolerationSeconds", "inf"))
    return 0
