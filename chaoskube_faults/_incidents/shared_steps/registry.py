"""The steps that the registry's incidents share. They cover every image of a workload's pods, on any registry."""

from collections.abc import Callable
from typing import Any

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.images import Image
from chaoskube_faults._kube.model import Container, Workload
from chaoskube_faults.actions import wait_for_hits
from chaoskube_faults.registry.actions import evict_image, start_canary

from .draft import NAMESPACE, Draft
from .parts import Trigger
from .replay import REGISTRY, Replay, release_of
from .stalls import await_rollout
from .triggers import add_rollout

ON_NODES = {"node_selector": "${node_selector}"}


def pulling_containers(workload: Workload) -> list[Container]:
    return [container for container in workload.pod.all_containers if container.pull_policy != "Never"]


def images_of(draft: Draft) -> list[Image]:
    if not (containers := pulling_containers(draft.workload)):
        raise Refused(f"{draft.workload.title} never pulls an image, so no registry can harm it.")
    return list(dict.fromkeys(Image.parse(container.image) for container in containers))


def pull_limit(draft: Draft) -> str:
    return draft.variable("pull_limit", f"{draft.workload.progress_deadline}s")


def add_to_each_registry(
    draft: Draft, images: list[Image], verb: str, fault: Callable[..., Any], **arguments: object
) -> None:
    for number, registry in enumerate(_registries_of(images)):
        suffix = f"_{number + 1}" if number else ""
        repositories = sorted({image.repository for image in images if image.registry == registry})
        target = {
            "registry": draft.variable(f"registry{suffix}", registry),
            "repositories": draft.variable(f"repositories{suffix}", repositories),
        }
        draft.do(f"{verb} {registry}", fault, **target, **ON_NODES, **arguments)


def add_proof_of_the_faults(draft: Draft, images: list[Image], *, cold: bool) -> None:
    """Have canaries meet each fault, since a workload that does not need the registry must pass.

    They come after all faults: a node that is busy with a slow pull would not get to the next fault's test pull.
    """
    for registry in _registries_of(images):
        own = [image for image in images if image.registry == registry]
        for image in own if cold else own[:1]:
            add_canary(draft, f"have a canary pull {image}", image, cold=cold)
    draft.do("wait until each fault hits", wait_for_hits, every=True)


def add_canary(draft: Draft, name: str, image: Image, *, cold: bool) -> None:
    """Add a pod that pulls the image with the workload's secret, and never runs it."""
    where = {"image": str(image), "ns": NAMESPACE, **ON_NODES}
    if secrets := draft.workload.pod.spec.get("imagePullSecrets"):
        where["pull_secret"] = secrets[0]["name"]
    draft.do(name, start_canary, **where, pull_only=True, cold=cold)


class Release(Trigger):
    """A rollout to images that no node has. In an experiment, the nodes forget the present ones."""

    def write(self, draft: Draft) -> None:
        draft.do("make the nodes forget the images", evict_image, image=list(map(str, images_of(draft))), **ON_NODES)
        add_rollout(draft, "roll out images that no node has")

    def pull(self, replay: Replay) -> None:
        image = {"image": f"{REGISTRY}/{release_of(replay.workload)}:1", "imagePullPolicy": "IfNotPresent"}
        replay.change_pods({"containers": [{"name": replay.workload.pod.containers[0].name, **image}]})
        await_rollout(replay, lambda: any("nodeName" in pod["spec"] for pod in replay.new_pods()))


def _registries_of(images: list[Image]) -> list[str]:
    return list(dict.fromkeys(image.registry for image in images))
