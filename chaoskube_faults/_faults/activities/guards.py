"""Finds reasons to refuse a fault before anything is touched. Each has a name by which a user can override it."""

from collections.abc import Iterable, Iterator

from chaoskube_faults._faults.lifecycle.plan import Objection
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.selectors import EVERYTHING, LabelSelector, Term
from chaoskube_faults._inputs.values import ALL_NAMESPACES
from chaoskube_faults._kube import Api, Json, Query, Resource, kube, objects, record
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.workloads import pod_query

from .context import Context

COMMON = ("system-namespace", "cluster-wide", "large-share", "long-duration", "opted-out", "empty-selector", "budget")
OPT_OUT = "chaoskube-faults/opt-out"
NAME_LABEL = "kubernetes.io/metadata.name"
TO_CHECK_GUARDS = needs("cluster", "get list", kube.NAMESPACES) | needs("cluster", "list", kube.NODES, kube.PODS)
_LONG = 3600


def enforce(objections: Iterable[Objection], allowed: Iterable[str]) -> None:
    if lines := [
        f'{why}. To go ahead, add "{guard}" to allow (an argument of the action, or the setting chaoskube_allow), '
        "which turns this safety check off."
        for guard, why in objections
        if guard not in allowed
    ]:
        raise Refused("\n".join(lines))


def of_duration(duration: float) -> Iterator[Objection]:
    if duration > _LONG:
        yield Objection(
            "long-duration", "The fault would last for over one hour, so it could be forgotten. Shorten its `duration`"
        )


def of_selector(selector: LabelSelector, ns: str) -> Iterator[Objection]:
    """Object to an empty selector, for an action that deletes or alters what it selects."""
    if not selector:
        yield Objection(
            "empty-selector",
            "label_selector is empty, perhaps because a variable is not set, so the action would affect every pod in "
            f"{ns}",
        )


def of_evictions(workload: Workload) -> Iterator[Objection]:
    """Object to budgets that will never let one of its pods go."""
    for budget in workload.blocking_budgets:
        yield Objection("budget", f"{budget.title} allows no eviction of {workload.title}")


def is_system(ns: str) -> bool:
    return ns.startswith(("kube-", "openshift-")) or ns.endswith("-system")


def has_opted_out(item: Json) -> bool:
    return objects.labels_of(item).get(OPT_OUT, "false").lower() != "false"


def of_place(ctx: Context, ns: str) -> Iterator[Objection]:
    namespace = ctx.namespace(ns)
    if _is_ours(ctx, namespace):
        raise Refused(
            f"The namespace {ns} holds the pods that inject the faults, so it can never be a target. Choose another "
            "namespace."
        )
    if is_system(ns):
        yield Objection(
            "system-namespace", f"{ns} is a system namespace, and a fault there could break the cluster itself"
        )
    if has_opted_out(namespace):
        yield Objection("opted-out", f"The namespace {ns} has opted out of faults, with the label {OPT_OUT}")


def of_namespace(ctx: Context, ns: str, selector: LabelSelector = EVERYTHING) -> Iterator[Objection]:
    if ns == ALL_NAMESPACES:
        yield Objection("cluster-wide", "The fault would affect every namespace. Set `ns` to limit it to one")
    else:
        yield from of_place(ctx, ns)
    if is_large(ctx):
        chosen = len(pod_query(None if ns == ALL_NAMESPACES else ns, selector).list(ctx.api))
        yield from _of_share(ctx, chosen, _count(ctx.api, kube.PODS), "pods")


def of_nodes(ctx: Context, nodes: list[Json]) -> Iterator[Objection]:
    if opted_out := [objects.name_of(node) for node in nodes if has_opted_out(node)]:
        yield Objection(
            "opted-out",
            f"The label {OPT_OUT} is on {', '.join(opted_out[:5])}, so faults must stay away from there, but this "
            "action would run there",
        )
    if is_large(ctx):
        total = _count(ctx.api, kube.NODES)
        if len(nodes) == total:
            yield Objection(
                "cluster-wide",
                f"The fault would affect all {total} nodes of the cluster. Set `node_selector` to limit it",
            )
        yield from _of_share(ctx, len(nodes), total, "nodes")


def spared_namespaces(ctx: Context) -> list[str]:
    """Return what a selection of every namespace leaves out."""
    return sorted(
        objects.name_of(namespace)
        for namespace in Query(kube.NAMESPACES).list(ctx.api)
        if _is_ours(ctx, namespace)
        or (is_system(objects.name_of(namespace)) and "system-namespace" not in ctx.allowed)
        or (has_opted_out(namespace) and "opted-out" not in ctx.allowed)
    )


def namespace_selector(ctx: Context, ns: str) -> LabelSelector:
    if ns != ALL_NAMESPACES:
        return LabelSelector((Term(NAME_LABEL, "In", (ns,)),))
    spared = Term(NAME_LABEL, "NotIn", (objects.MANAGER, *spared_namespaces(ctx)))
    return LabelSelector((spared, Term(record.FAULT_LABEL, "DoesNotExist")))


def is_large(ctx: Context) -> bool:
    return _count(ctx.api, kube.NODES) >= ctx.settings.large_cluster


def _is_ours(ctx: Context, namespace: Json) -> bool:
    standing = objects.name_of(namespace) == (ctx.settings.proxy_namespace or objects.MANAGER)
    return standing or record.FAULT_LABEL in objects.labels_of(namespace)


def _of_share(ctx: Context, chosen: int, total: int, what: str) -> Iterator[Objection]:
    if chosen > max(total * ctx.settings.max_share, 1):
        yield Objection(
            "large-share",
            f"The fault would affect {chosen} of the cluster's {total} {what}, which is more than "
            f"{ctx.settings.max_share:.0%}. Use a narrower selector",
        )


def _count(api: Api, resource: Resource) -> int:
    page = api.get(resource.at(), limit=1)
    return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))
