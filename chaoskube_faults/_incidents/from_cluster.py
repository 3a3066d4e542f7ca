"""Reads what `init` needs to know about one workload from the cluster."""

from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._kube import Json, Query, Resource, kube, tolerating
from chaoskube_faults._kube.model import Application, Workload
from chaoskube_faults._kube.owners import choose_workload, maker_of


def find_workload(ctx: Context, ns: str, spelling: str) -> Workload:
    """Return it with the objects around it, but for its autoscaler: a run meets the replicas that it has now."""
    items = [ctx.namespace(ns), *ctx.controllers(ns)]
    items += _listed(ctx, ns, kube.CRON_JOBS, kube.BUDGETS, kube.CLAIMS, kube.CONFIG_MAPS)
    items += _listed(ctx, None, kube.SERVICES) or _listed(ctx, ns, kube.SERVICES)  # it may call other namespaces
    items += _listed(ctx, None, kube.STORAGE_CLASSES, kube.MUTATING, kube.VALIDATING, kube.POLICIES)
    return choose_workload(Application(items, node_count=len(ctx.ready_nodes(EVERYTHING))).workloads, ns, spelling)


def find_node(ctx: Context, workload: Workload) -> str | None:
    """Return a node that runs one of its pods."""
    own = (pod for pod in _listed(ctx, workload.ns, kube.PODS) if maker_of(pod) == workload.title)
    return next(filter(None, (pod["spec"].get("nodeName") for pod in own)), None)


def _listed(ctx: Context, ns: str | None, *resources: Resource) -> list[Json]:
    """List what the user may. The rest is taken to be absent, as for a role that is made for one family."""
    items = []
    for resource in resources:
        with tolerating(403):
            items += Query(resource, ns).list(ctx.api)
    return items
