"""Reads workloads, and the objects around them, from a cluster. It only lists, and never a Secret or a ConfigMap."""

from collections.abc import Callable, Iterator, Sequence

from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._kube import Api, ApiError, Json, Query, Resource, kube, log, objects

from .exports import as_written
from .manifest import Manifest, Reading

WORKLOADS = (kube.DEPLOYMENTS, kube.STATEFUL_SETS, kube.DAEMON_SETS, kube.JOBS, kube.CRON_JOBS)
AUTOSCALERS = Resource("autoscaling/v2", "horizontalpodautoscalers", "HorizontalPodAutoscaler")
BESIDE_THEM = (kube.BUDGETS, kube.SERVICES, kube.CLAIMS, AUTOSCALERS)
ACROSS_THE_CLUSTER = (kube.NAMESPACES, kube.STORAGE_CLASSES, kube.MUTATING, kube.VALIDATING)


def read_cluster(api: Api, namespaces: Sequence[str], is_system: Callable[[str], bool]) -> Reading:
    """Read the objects in `namespaces`. If none is given, read all but the system's namespaces and our own."""
    refused: list[str] = []
    items = list(listed_if_allowed(api, ACROSS_THE_CLUSTER, None, refused))
    known = [objects.name_of(item) for item in items if item["kind"] == kube.NAMESPACES.kind]
    if absent := [ns for ns in namespaces if known and ns not in known]:
        raise Refused(f"The namespace {absent[0]!r} does not exist{suggestion(absent[0], known)}")
    for ns in dict.fromkeys(namespaces or [""]):
        for item in listed(api, (*WORKLOADS, *BESIDE_THEM), ns):
            own = item["metadata"]["namespace"]
            if ns or not (is_system(own) or own.startswith(objects.MANAGER)):
                items.append(item)
    reading = Reading(as_written(Reading([Manifest(item, "the cluster") for item in items])).manifests)
    if refused:
        reading.notes.append(f"Not allowed to list {', '.join(refused)}, so findings that depend on them are missing.")
    if not namespaces:
        reading.notes.append("System namespaces are left out. To audit one, name it with -n.")
    return reading


def listed(api: Api, resources: Sequence[Resource], ns: str | None = None) -> list[Json]:
    return [item | {"apiVersion": found.api_version} for found in resources for item in Query(found, ns).list(api)]


def listed_if_allowed(api: Api, resources: Sequence[Resource], ns: str | None, refused: list[str]) -> Iterator[Json]:
    """Adds to `refused` what it may not list."""
    for resource in resources:
        try:
            yield from listed(api, [resource], ns)
        except ApiError as error:
            if error.status != 403:
                raise
            log.debug("%s", error)
            refused.append(resource.plural)
