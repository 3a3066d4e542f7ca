"""Reads subjects' objects from a cluster. It only lists, and never a Secret or a ConfigMap."""

from collections.abc import Iterator, Sequence

from chaoskube_faults._kube import Api, ApiError, Json, Query, Resource, kube, log

WORKLOADS = (kube.DEPLOYMENTS, kube.STATEFUL_SETS, kube.DAEMON_SETS, kube.JOBS, kube.CRON_JOBS)
AUTOSCALERS = Resource("autoscaling/v2", "horizontalpodautoscalers", "HorizontalPodAutoscaler")
BESIDE_THEM = (kube.BUDGETS, kube.SERVICES, kube.CLAIMS, AUTOSCALERS)
ACROSS_THE_CLUSTER = (kube.NAMESPACES, kube.STORAGE_CLASSES, kube.MUTATING, kube.VALIDATING)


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
