"""Workloads by kubectl's spelling, and their own pods: found by owner, since other pods may share their labels."""

from collections.abc import Iterable

from chaoskube_faults._inputs import Missing, Refused, suggestion
from chaoskube_faults._inputs.images import Image
from chaoskube_shared import objects
from chaoskube_shared.kube import Json
from chaoskube_shared.lines import REPOSITORY, Hit

from .model import KINDS, Workload
from .model.spelling import Spelling as Spelling


def choose_workload(candidates: Iterable[Workload], ns: str, text: str) -> Workload:
    everything = list(candidates)
    found = [workload for workload in everything if Spelling.parse(text).fits(workload.title)]
    if len(found) > 1:
        raise Refused(f"{text} is both {' and '.join(one.title for one in found)}: name one of them")
    if not found:
        raise Missing(f"There is no workload {text} in {ns}{suggestion(text, (one.title for one in everything))}")
    return found[0]


def maker_of(pod: Json) -> str:
    """Return the title of the pod's workload, or its own."""
    if not (owner := objects.controller_of(pod)):
        return objects.title_of(pod)
    for name, kind in KINDS.items():
        revision = objects.labels_of(pod).get(kind.revision_label or "")
        if revision and owner["name"].endswith(f"-{revision}"):
            return f"{name.lower()}/{owner['name'].removesuffix(f'-{revision}')}"
    return f"{owner['kind'].lower()}/{owner['name']}"


def is_reached(workload: Workload, hit: Hit) -> bool | None:
    """Tell whether a fault's hit was on the workload, or return None if what was hit does not show that."""
    if hit.kind == REPOSITORY:
        return any(Image.parse(container.image).repository == hit.name for container in workload.pod.all_containers)
    if hit.ns != workload.ns:
        return False
    if hit.kind != "Pod":
        return None
    maker = hit.name.rpartition("-")[0] if workload.revision_label else hit.name
    return not hit.dry_run and maker == workload.name


def own_pods(workload: Workload, replica_sets: list[Json], pods: list[Json]) -> list[Json]:
    """Return the workload's pods that have not finished."""

    def controller(item: Json) -> str | None:
        return (objects.controller_of(item) or {}).get("uid")

    makers = {workload.uid, *(item["metadata"]["uid"] for item in replica_sets if controller(item) == workload.uid)}
    return [pod for pod in pods if controller(pod) in makers and not objects.is_finished(pod)]
