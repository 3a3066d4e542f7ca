"""Stalls a node's containerd. A pod there holds it still, and the kernel lets it go when that pod's process ends."""

from collections.abc import Sequence
from dataclasses import replace

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.activities.activity import fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.probing import Stopwatch
from chaoskube_faults._faults.lifecycle.plan import Objection, Plan, Strength
from chaoskube_faults._faults.mechanisms.nodes import (
    NodeSetup,
    OnNodes,
    require_privileged_namespace,
    runs_containerd,
    setup_for_socket,
)
from chaoskube_faults._faults.records.installation import Installation
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.values import Duration, Text
from chaoskube_faults._kube import Json, Query, View, kube, objects, record, units
from chaoskube_faults._kube.permissions import needs
from chaoskube_shared.layout import Layout
from chaoskube_shared.lines import Totals
from chaoskube_shared.runtime_stall import STALLED, RuntimeStall
from chaoskube_shared.undo import AwaitNode, UndoStep

from ._targets import (
    find_node,
    is_control_plane,
    objections_to,
    objections_to_evictions,
    one_sick_node,
    pods_on,
    would_move,
)

_NOT_READY = "node.kubernetes.io/not-ready"
_CONFIRM_SECONDS = 30


class _Stall(OnNodes):
    rules: RuntimeStall

    def __init__(self, ctx: Context, node: Json) -> None:
        socket = ctx.settings.containerd_socket
        super().__init__(
            "runtime",
            ctx.new_location(),
            RuntimeStall(socket=socket),
            [node],
            registry=ctx.proxy_image.registry,  # any will do, since only the socket is of use
            assumed=setup_for_socket(socket),
            looks="containerd_socket" not in ctx.settings.model_fields_set,
        )
        self.avoids = self.nodes
        self.grants = needs("cluster", "list watch", kube.NODES, name=self.nodes[0])
        self.reported_after: float | None = None
        self._waiting: set[str] = set()
        self._view: View | None = None

    def fit(self, node: Json, layout: Layout) -> NodeSetup:
        return setup_for_socket(layout.socket)

    def engage(self, installation: Installation) -> None:
        self.rules = replace(self.rules, stalled=True)
        installation.amend(self.rules)
        own_record = Query.named(kube.CLUSTER_ROLES, self.location.name)
        with View(installation.api, own_record, listener=lambda *_: installation.proxies.wake()) as view:

            def is_stalled() -> bool:
                return any(STALLED in objects.annotations_of(found) for found in view.lists()[0])

            if not installation.wait(is_stalled, _CONFIRM_SECONDS):
                raise FaultError(
                    f"containerd on {self.nodes[0]} was not stalled within {_CONFIRM_SECONDS} s, so the fault did not "
                    "begin. Check that the node can start pods, and try again."
                )
        self._watch_for_hits(installation)

    def _watch_for_hits(self, installation: Installation) -> None:
        stopwatch = Stopwatch()

        def notice(item: Json, gone: bool) -> None:
            if item["kind"] == "Node" and not objects.is_true(item, "Ready"):
                self.reported_after = self.reported_after or stopwatch.seconds
            elif item["kind"] == "Pod" and not gone and _waits_for_the_runtime(item):
                self._waiting.add(item["metadata"]["uid"])
            installation.proxies.announce()

        queries = Query.named(kube.NODES, self.nodes[0]), pods_on(self._node_objects[0])
        self._view = View(installation.api, *queries, listener=notice).__enter__()

    def count(self, totals: Sequence[Totals]) -> int:
        return len(self._waiting) + (self.reported_after is not None)

    def undo_steps(self) -> list[UndoStep]:
        return [AwaitNode(name=self.nodes[0])]

    def close(self) -> None:
        if self._view:
            self._view.close()


def _waits_for_the_runtime(pod: Json) -> bool:
    is_changing = pod["status"].get("phase") == "Pending" or objects.is_terminating(pod)
    return is_changing and not objects.is_finished(pod) and record.FAULT_LABEL not in objects.labels_of(pod)


@fault(
    needs("proxy", "create", kube.PODS) | needs("cluster", "list watch", kube.NODES, kube.PODS),
    on_a_node=True,
)
def stall_runtime(ctx: Context, name: Text, duration: Duration = 300) -> Plan:
    """Make a node's containerd hang: no pod starts or stops there, and its kubelet reports that the runtime is down.

    It needs `allow: stall-runtime`. It returns once the runtime no longer answers, but the node stays Ready for about
    two minutes more. The result's `hits` counts the pods that wait to start or stop there, and one more once the node
    is not Ready.
    """
    node = find_node(ctx, name)
    name = objects.name_of(node)
    if is_control_plane(node):
        raise Refused(f"{name} belongs to the control plane, and its runtime is never stalled. Choose a worker node.")
    if not runs_containerd(node):
        raise Refused(
            f"{name} does not run containerd, which is the only runtime that can be stalled. Choose a node that runs "
            "it."
        )
    is_extended = any(isinstance(f.mechanism, _Stall) and name in f.mechanism.nodes for f in ctx.run.in_force())
    if not objects.is_true(node, "Ready") and not is_extended:
        raise Refused(f"The node {name} is not Ready even before the fault. Choose a Ready node.")
    require_privileged_namespace(ctx)
    pods = [pod for pod in pods_on(node).list(ctx.api) if would_move(pod) and not objects.is_finished(pod)]
    danger = Objection(
        "stall-runtime",
        f"While containerd is stalled, no pod can start or stop on {name}, programs there that log much will "
        "block, and a cloud provider may replace the node",
    )
    stall = _Stall(ctx, node)
    ctx.run.preview.stalled_nodes.add(name)

    def reported(_: object) -> list[Strength]:
        seconds = stall.reported_after
        measured = "the node stayed Ready" if seconds is None else f"not Ready after {units.format_seconds(seconds)}"
        status = "Ready throughout" if seconds is None else measured
        told = f"While containerd was stalled, Kubernetes showed the node as {status}"
        return [Strength(asked="no answer", measured=measured, told=told)]

    return Plan(
        mechanism=stall,
        summary=f"the container runtime of {name} hangs",
        duration=duration,
        targets=[
            objects.title_of(node),
            *(f"{objects.title_of(pod)} in {pod['metadata']['namespace']}" for pod in pods),
        ],
        objections=[danger, *objections_to(ctx, node, pods), *objections_to_evictions(pods, _NOT_READY, duration)],
        exclusive=one_sick_node(),
        strength=reported,
        if_no_hits="No pod had to start or stop on the node while its runtime was stalled, and the node stayed "
        "Ready. Replace one of its pods during the "
        "fault, or give the fault a duration of over two minutes.",
    )
