"""Lets a fault's proxies outlast a drain. A drain passes over the pods of a DaemonSet, and evicts all others."""

from collections.abc import Sequence

from chaoskube_faults._faults.lifecycle.mechanism import Mechanism
from chaoskube_faults._faults.proxy_pods.proxy_objects import TO_OUTLAST_DRAINS
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._kube import Json, Query, kube, objects
from chaoskube_faults._kube.permissions import lacking

from . import guards
from .context import Context

_COMPARED_NODES = 5


def place(ctx: Context, mechanism: Mechanism) -> list[str]:
    """Choose the nodes for the mechanism's proxies, and return what the user should know.

    A proxy that may run anywhere is tied to a node only where a drain is expected: if that node were lost together
    with the runner, no successor would undo its fault.
    """
    disturbing = [mechanism, *(fault.mechanism for fault in ctx.run.in_force())]
    mechanism.keeps_off = sorted({node for found in disturbing for node in found.avoids})
    keep_off_stalled_nodes(ctx, mechanism)
    if not mechanism.nodes and not (ctx.run.preview.drains or ctx.settings.expect_drains):
        return []
    ns = None if mechanism.location.temporary else mechanism.location.namespace
    if lacking(ctx.api, [(need, ns) for need in TO_OUTLAST_DRAINS]):
        return [
            "A drain would end this fault early, by evicting the pod that injects it. A DaemonSet would prevent "
            "that, but you may not create one. Apply the output of `chaoskube-faults rbac` again to get that "
            "permission."
        ]
    mechanism.daemon_on = mechanism.nodes or _roomiest_node(ctx, mechanism.keeps_off)
    return (
        []
        if mechanism.daemon_on
        else [
            "A drain would end this fault early, by evicting the pod that injects it. That pod cannot be pinned to a "
            "node, since every node is cordoned or tainted."
        ]
    )


def keep_off_stalled_nodes(ctx: Context, mechanism: Mechanism) -> None:
    """Keep a proxy off the nodes whose runtime the run will stall, if that leaves it any. Its log would stop there."""
    avoided = sorted({*mechanism.keeps_off, *ctx.run.preview.stalled_nodes})
    if ctx.run.preview.stalled_nodes and usable_nodes(ctx, avoided):
        mechanism.keeps_off = avoided


def usable_nodes(ctx: Context, avoid: Sequence[str] = ()) -> list[Json]:
    """Return the nodes that take a new pod, and that no fault of this run disturbs."""
    disturbed = {*avoid, *(node for fault in ctx.run.in_force() for node in fault.mechanism.avoids)}
    return [
        node
        for node in ctx.ready_nodes(EVERYTHING)
        if not node["spec"].get("unschedulable") and objects.name_of(node) not in disturbed
        if all(taint["effect"] == "PreferNoSchedule" for taint in node["spec"].get("taints", ()))
    ]


def _roomiest_node(ctx: Context, avoid: Sequence[str]) -> list[str]:
    def free_slots(node: Json) -> int:
        pods = Query(kube.PODS, fields=f"spec.nodeName={objects.name_of(node)}").list(ctx.api)
        return objects.pod_slots_of(node) - len(pods)

    usable = [node for node in usable_nodes(ctx, avoid) if not guards.has_opted_out(node)]
    return [objects.name_of(max(usable[:_COMPARED_NODES], key=free_slots))] if usable else []
