"""Removes images from nodes, so that their next pull is cold."""

from collections.abc import Sequence

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.plan import Plan
from chaoskube_faults._faults.mechanisms.nodes import NodeSetup, OnNodes, containerd_nodes, setup_for_socket
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.images import Image
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import Json, Query, kube, objects
from chaoskube_shared.layout import Layout
from chaoskube_shared.registry_rules import EvictionRules, RegistryRules


class _Eviction(OnNodes):
    def fit(self, node: Json, layout: Layout) -> NodeSetup:
        return setup_for_socket(layout.socket)


def plan_eviction(ctx: Context, images: Sequence[Image], node_selector: LabelSelector) -> Plan:
    nodes = containerd_nodes(ctx, node_selector)
    names, wanted = [objects.name_of(node) for node in nodes], list(map(str, images))
    in_force = [fault.mechanism.rules for fault in ctx.run.in_force()]
    faulty = [rules.registry for rules in in_force if isinstance(rules, RegistryRules)]
    socket = ctx.settings.containerd_socket
    mechanism = _Eviction(
        "eviction",
        ctx.new_location(),
        EvictionRules(images=wanted, socket=socket, unasked=faulty),
        nodes,
        registry=images[0].registry,
        assumed=setup_for_socket(socket),
        looks="containerd_socket" not in ctx.settings.model_fields_set,
    )
    return Plan(
        mechanism=mechanism,
        summary=f"remove {', '.join(wanted)} from the image cache of {counted(len(nodes), 'node')}",
        duration=60,
        targets=[objects.title_of(node) for node in nodes],
        objections=list(guards.of_nodes(ctx, nodes)),
        notes=_in_use(ctx, wanted, names),
    )


def evict(ctx: Context, plan: Plan) -> Values:
    """Remove the images. This borrows a fault's pods, but is no fault: a cache that was cold already is fine."""
    fault = ctx.inject("evict_image", plan)
    if residue := fault.stop():
        raise FaultError(" ".join(residue))
    ctx.run.forget(fault)
    left_out = fault.installation.left_out
    done = {"removed": fault.result["hits"], "nodes": [node for node in plan.mechanism.nodes if node not in left_out]}
    return done | ({"left_out": left_out} if left_out else {})


def _in_use(ctx: Context, images: list[str], nodes: list[str]) -> list[str]:
    def slim(pod: Json) -> Json:
        containers = objects.containers_of(pod["spec"])
        policies = {str(Image.parse(found["image"])): found.get("imagePullPolicy") for found in containers}
        return {"title": objects.title_of(pod), "node": pod["spec"].get("nodeName"), "policies": policies}

    running = [
        pod for pod in Query(kube.PODS, fields="status.phase=Running", keep=slim).list(ctx.api) if pod["node"] in nodes
    ]
    for pod in running:
        if never := [image for image in images if pod["policies"].get(image) == "Never"]:
            raise Refused(
                f"{never[0]} cannot be removed from the image cache of {pod['node']}: {pod['title']} uses it with "
                "imagePullPolicy: Never, and could not restart without it. Choose another image, or leave that node "
                "out with `node_selector`."
            )
    used = {(image, pod["node"]) for pod in running for image in pod["policies"]}
    return [
        f"A running pod keeps the layers of {image} on {', '.join(sorted(n for i, n in used if i == image)[:5])}, so "
        "the next pull there fetches only its manifest. To test a full download, use an image that no pod on the "
        "node runs."
        for image in images
        if any(image == found for found, _ in used)
    ]
