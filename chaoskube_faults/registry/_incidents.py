"""The registry's incidents, fitted to a workload."""

from chaoskube_faults._activities.context import Context
from chaoskube_faults._activities.family import Fitting, Incident
from chaoskube_faults._cluster import Query, kube, objects
from chaoskube_faults._cluster.workloads import template_of
from chaoskube_faults._inputs.images import Image
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._inputs.toolkit import Document, activity


def _images(fitting: Fitting) -> list[Image]:
    images = [Image.parse(container["image"]) for container in template_of(fitting.workload)["spec"]["containers"]]
    fitting.values["registry"] = images[0].registry
    fitting.values["repositories"] = [image.repository for image in images if image.registry == images[0].registry]
    return images


def _canary(fitting: Fitting, name: str, **arguments: object) -> Document:
    """It is pulled with the workload's secret, and never run."""
    if secrets := template_of(fitting.workload)["spec"].get("imagePullSecrets"):
        arguments["pull_secret"] = secrets[0]["name"]
    where = {"image": "${canary}", "ns": "${namespace}", "node_selector": "${node_selector}"}
    return activity(name, "registry.actions.start_canary", **where, pull_only=True, **arguments)


def _slow_pull(ctx: Context, fitting: Fitting) -> None:
    images, experiment = _images(fitting), fitting.experiment
    image = Image.parse(fitting.canary) if fitting.canary else images[0]
    fitting.values |= {"registry": image.registry, "canary": str(image)}
    experiment["method"][1] = _canary(fitting, "start a cold pull")
    if image.repository in (own.repository for own in images):  # the canary stands for a replica on a cold node
        experiment["configuration"]["pull_limit"] = "60s"
        arguments = {"ns": "${namespace}", "label_selector": "app=chaoskube-canary", "limit": "${pull_limit}"}
        deadline = activity("a cold node pulls in time", "registry.probes.pulls_finish_within", **arguments)
        experiment["method"][-1] = deadline | {"tolerance": True}
    pods = Query(kube.PODS, fitting.values["namespace"], fitting.values["selector"]).list(ctx.api)
    running = {pod["spec"].get("nodeName") for pod in pods}
    if not fitting.canary and running >= set(map(objects.name_of, ctx.ready_nodes(EVERYTHING))):
        fitting.notes.append("Every node runs this image, so none would download it. Name an unused one with --canary.")


def _rate_limit(ctx: Context, fitting: Fitting) -> None:
    """A workload that no longer needs the registry must pass, so a canary proves that the fault is there."""
    fitting.values["after_pulls"], fitting.experiment["configuration"]["canary"] = 0, str(_images(fitting)[0])
    proof = _canary(fitting, "have a canary ask the registry", cold=False)
    fitting.experiment["method"][1:1] = [proof, activity("wait until the fault hits", "actions.wait_for_hits")]


def _private_image(ctx: Context, fitting: Fitting) -> None:
    _rate_limit(ctx, fitting)
    if all(c.get("imagePullPolicy") != "Always" for c in template_of(fitting.workload)["spec"]["containers"]):
        where = {"image": list(map(str, _images(fitting))), "node_selector": "${node_selector}"}
        evicting = activity("make the nodes forget the image", "registry.actions.evict_image", **where)
        fitting.experiment["method"].insert(0, evicting)


INCIDENTS = [
    Incident("slow-pull", _slow_pull),
    Incident("private-image", _private_image),
    Incident("rate-limit", _rate_limit),
]
