"""Makes pulls cold again."""

from collections.abc import Sequence

from chaoskube_faults._cluster import Json, Query, kube, objects
from chaoskube_faults._inputs.images import Image
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._lifecycle import FaultError, guards
from chaoskube_faults._lifecycle.activity import inject
from chaoskube_faults._lifecycle.context import Context
from chaoskube_faults._lifecycle.findings import counted
from chaoskube_faults._lifecycle.plan import Plan

from ._interception import containerd_nodes


def plan_eviction(ctx: Context, images: Sequence[Image], node_selector: LabelSelector) -> Plan:
    nodes = containerd_nodes(ctx, node_selector)
    names, wanted = [objects.name_of(node) for node in nodes], list(map(str, images))
    return Plan(
        site=ctx.new_site(),
        summary=f"remove {', '.join(wanted)} from the cache of {counted(len(nodes), 'node')}",
        duration=60,
        targets=[objects.title_of(node) for node in nodes],
        objections=list(guards.of_nodes(ctx, nodes)),
        notes=_in_use(ctx, wanted, names),
        addon="eviction",
        rules={"images": wanted, "socket": ctx.settings.containerd_socket},
        nodes=names,
        host_paths=[{"path": ctx.settings.containerd_socket, "type": "Socket"}],
    )


def evict(ctx: Context, plan: Plan) -> Json:
    """It borrows a fault's life cycle for its pods, but is no fault: a cache that was cold already is fine."""
    fault = inject(ctx, "evict_image", plan)
    if residue := fault.stop():
        raise FaultError(" ".join(residue))
    ctx.session.faults.remove(fault)
    return {"removed": fault.result["hits"], "nodes": plan.nodes}


def _in_use(ctx: Context, images: list[str], nodes: list[str]) -> list[str]:
    def slim(pod: Json) -> Json:
        named = [container["image"] for container in objects.containers_of(pod["spec"])]
        return {"node": pod["spec"].get("nodeName"), "images": named}

    running = Query(kube.PODS, fields="status.phase=Running", keep=slim).list(ctx.api)
    used = {(str(Image.parse(name)), pod["node"]) for pod in running if pod["node"] in nodes for name in pod["images"]}
    return [
        f"A running pod keeps the layers of {image} on {', '.join(sorted(n for i, n in used if i == image)[:5])}, "
        "so the next pull there fetches only its manifest."
        for image in images
        if any(image == found for found, _ in used)
    ]
