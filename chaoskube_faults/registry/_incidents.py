"""The registry's incidents, written for a workload. They cover every image of its pods, on any registry."""

from functools import partial

from chaoskube_faults._incidents import Incident, Replay
from chaoskube_faults._incidents.draft import Draft
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.images import Image
from chaoskube_faults._kube import limits, objects
from chaoskube_faults._kube.workloads import wanted_replicas

from ._audit import predict_outage, predict_slowness, replay_outage, replay_slowness

_ON_NODES = {"node_selector": "${node_selector}"}
_CANARIES = {"ns": "${namespace}", "label_selector": "app=chaoskube-canary"}


def _images(draft: Draft) -> list[Image]:
    containers = [found for found in objects.containers_of(draft.pod_spec) if found.get("imagePullPolicy") != "Never"]
    if not containers:
        raise Refused(f"{draft.title} never pulls an image, so no registry can harm it.")
    return list(dict.fromkeys(Image.parse(container["image"]) for container in containers))


def _on_each_registry(
    draft: Draft, images: list[Image], what: str, func: str, *, cold: bool, **arguments: object
) -> None:
    """A workload that does not need the registry must pass, so a canary proves that each fault is there."""
    registries = list(dict.fromkeys(image.registry for image in images))
    # All first: a node that is busy with a slow pull would not get to the next fault's test pull.
    for number, registry in enumerate(registries):
        suffix = f"_{number + 1}" if number else ""
        draft.values[f"registry{suffix}"] = registry
        draft.values[f"repositories{suffix}"] = sorted({i.repository for i in images if i.registry == registry})
        target = {"registry": f"${{registry{suffix}}}", "repositories": f"${{repositories{suffix}}}"}
        draft.do(f"{what} {registry}", f"registry.actions.{func}", **target, **_ON_NODES, **arguments)
    for registry in registries:
        own = [image for image in images if image.registry == registry]
        for image in own if cold else own[:1]:
            _canary(draft, f"have a canary pull {image}", image, cold=cold)
    draft.do("wait until each fault hits", "actions.wait_for_hits", every=True)


def _canary(draft: Draft, name: str, image: Image, *, cold: bool) -> None:
    """It is pulled with the workload's secret, and never run."""
    where = {"image": str(image), "ns": "${namespace}", **_ON_NODES}
    if secrets := draft.pod_spec.get("imagePullSecrets"):
        where["pull_secret"] = secrets[0]["name"]
    draft.do(name, "registry.actions.start_canary", **where, pull_only=True, cold=cold)


def _release(draft: Draft, images: list[Image]) -> None:
    """A restart stands for a release, once no node knows the images by their names."""
    draft.do(
        "make the nodes forget the images", "registry.actions.evict_image", image=list(map(str, images)), **_ON_NODES
    )
    draft.roll_out("roll out images that no node has")


def _outage(failure: str, draft: Draft) -> None:
    images = _images(draft)
    draft.values["pull_limit"] = f"{limits.progress_deadline(draft.workload)}s"
    for image in images:  # or else the verdict would hang on where the scheduler puts a pod
        _canary(draft, f"cache {image} on every node", image, cold=False)
    draft.do("wait for those pulls", "registry.probes.pulls_finish_within", **_CANARIES, limit="${pull_limit}")
    _on_each_registry(draft, images, "break", "fail_registry", cold=False, failure=failure)
    draft.roll_out("replace the pods, with cached images")
    draft.demand_new_pods("pods with cached images start", "${ready_limit}")
    if draft.can_roll:
        _release(draft, images)


def _slow_pull(draft: Draft) -> None:
    images = _images(draft)
    draft.values["pull_limit"] = f"{limits.progress_deadline(draft.workload)}s"
    if draft.canary or wanted_replicas(draft.workload) < draft.subject.nodes:
        draft.values["bandwidth"] = "8Mbit/s"
        pulled = [Image.parse(draft.canary)] if draft.canary else images
        _on_each_registry(draft, pulled, "throttle", "throttle_registry", cold=True, bandwidth="${bandwidth}")
        draft.roll_out(patience="${pull_limit}")
        draft.demand(
            "a cold node pulls in time", "registry.probes.pulls_finish_within", **_CANARIES, limit="${pull_limit}"
        )
        return
    draft.notes.append(
        "Every node may run these images, so none would download their layers. The registry answers late instead. "
        "To throttle a download, name an unused image with --canary."
    )
    draft.values["delay"] = "3s"
    _on_each_registry(
        draft, images, "slow", "fail_registry", cold=False, failure="latency", requests="manifest", delay="${delay}"
    )
    _release(draft, images)
    draft.demand_new_pods("the rollout finishes", "${pull_limit}")


_BOTH_ROLLOUTS = "Pods are replaced where their images are cached, and then rolled out to images that no node has."
_SLOW = "A rollout, and a pull on a node that lacks the image, while the registry is slow."
INCIDENTS = [
    Incident("slow-pull", _SLOW, _slow_pull),
    Incident(
        "private-image",
        f"The token service answers 403. {_BOTH_ROLLOUTS}",
        partial(_outage, "token-forbidden"),
        takes_jobs=True,
    ),
    Incident(
        "rate-limit", f"The registry answers 429. {_BOTH_ROLLOUTS}", partial(_outage, "rate-limited"), takes_jobs=True
    ),
    Incident(
        "registry-outage",
        f"The registry answers 503. {_BOTH_ROLLOUTS}",
        partial(_outage, "server-error"),
        predict_outage,
        Replay(replay_outage, caches_images=True),
        column=2,
        takes_jobs=True,
    ),
    Incident(
        "slow-registry", _SLOW, _slow_pull, predict_slowness, Replay(replay_slowness, publishes_releases=True), column=3
    ),
]
