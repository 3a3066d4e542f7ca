"""Workloads by kubectl's spelling, and their own pods: found by owner, since other pods may share their labels."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from chaoskube_faults._inputs import Missing, Refused, suggestion
from chaoskube_faults._inputs.images import Image
from chaoskube_shared import kube, objects
from chaoskube_shared.kube import Json
from chaoskube_shared.lines import REPOSITORY, Hit

from .workloads import CONTROLLERS, template_of

_SHORT_NAMES = {
    "deploy": "deployment",
    "rs": "replicaset",
    "sts": "statefulset",
    "ds": "daemonset",
    "cj": "cronjob",
    "rc": "replicationcontroller",
}


class Spelling(NamedTuple):
    """`web`, `deploy/web` or `deployments.apps/web`."""

    kind: str  # empty for any
    name: str

    @classmethod
    def parse(cls, text: str) -> Self:
        kind, _, name = text.rpartition("/")
        kind = kind.lower().partition(".")[0]
        return cls(_SHORT_NAMES.get(kind, kind.removesuffix("s")), name)

    def fits(self, title: str) -> bool:
        kind, _, name = title.partition("/")
        return name == self.name and self.kind in ("", kind)


def choose_workload(candidates: Iterable[Json], ns: str, text: str) -> Json:
    everything = list(candidates)
    found = [item for item in everything if Spelling.parse(text).fits(objects.title_of(item))]
    if len(found) > 1:
        raise Refused(f"{text} is both {' and '.join(map(objects.title_of, found))}: name one of them")
    if not found:
        raise Missing(f"There is no workload {text} in {ns}{suggestion(text, map(objects.title_of, everything))}")
    return found[0]


def resource_of(workload: Json) -> kube.Resource:
    return next(resource for resource in CONTROLLERS if resource.kind == workload["kind"])


def maker_of(pod: Json) -> str:
    """The title of its workload, or its own."""
    if not (owner := objects.controller_of(pod)):
        return objects.title_of(pod)
    if revision := objects.labels_of(pod).get("pod-template-hash"):
        return f"deployment/{owner['name'].removesuffix(f'-{revision}')}"
    return f"{owner['kind'].lower()}/{owner['name']}"


def is_own(pod: Json, workload: Json) -> bool:
    return maker_of(pod) == objects.title_of(workload)


def is_reached(workload: Json, hit: Hit) -> bool | None:
    """Whether a fault's hit was on the workload. None if that cannot be told from what was hit."""
    if hit.kind == REPOSITORY:
        containers = objects.containers_of(template_of(workload)["spec"])
        return any(Image.parse(container["image"]).repository == hit.name for container in containers)
    if hit.ns != workload["metadata"]["namespace"]:
        return False
    if hit.kind != "Pod":
        return None
    maker = hit.name.rpartition("-")[0] if workload["kind"] == "Deployment" else hit.name
    return not hit.dry_run and maker == objects.name_of(workload)


def own_pods(workload: Json, replica_sets: list[Json], pods: list[Json]) -> list[Json]:
    """Without those that have finished."""

    def controller(item: Json) -> str | None:
        return (objects.controller_of(item) or {}).get("uid")

    uid = workload["metadata"]["uid"]
    makers = {uid, *(item["metadata"]["uid"] for item in replica_sets if controller(item) == uid)}
    return [pod for pod in pods if controller(pod) in makers and not objects.is_finished(pod)]
