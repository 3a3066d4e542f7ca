"""Which fault families a cluster supports, and the fix for each that it does not."""

from collections.abc import Callable, Iterator

from chaoskube_faults._cluster import ApiError, Json, objects, tolerating
from chaoskube_faults._cluster.workloads import node_query
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._lifecycle import FaultError, guards
from chaoskube_faults._lifecycle.activity import inject
from chaoskube_faults._lifecycle.context import Context
from chaoskube_faults._lifecycle.plan import Plan

from .preflight import missing_permissions
from .roles import FAMILIES, needs_of_activities
from .steps import activities_of

_NOTHING = "chaoskube-faults/selects-nothing"
_UNPROVEN = {
    "registry": "containerd's config_path and the proxy image",
    **dict.fromkeys(FAMILIES[1:], "the proxy image and the API server's route to pods"),
}


def examine(ctx: Context, ns: str, *, live: bool) -> Iterator[Json]:
    """With `live`, each family's fault is really injected and undone, with a selection that matches nothing."""
    with tolerating(403):
        ctx.namespace(ns)
    for family in FAMILIES:
        problems, notes = [], []
        try:
            if missing := missing_permissions(ctx, needs_of_activities(family), ns):
                fix = f"Apply the output of `chaoskube-faults rbac {family}`, with every other family that you use."
                problems.append(f"Not allowed to {', '.join(missing[:6])}{' and more' * (len(missing) > 6)}. {fix}")
            else:
                plan = _harmless_plan(ctx, family, ns)
                notes += plan.notes if family == "storage" else []
                if not live:
                    notes.append(f"Only `doctor --live` can prove {_UNPROVEN[family]}.")
                else:
                    guards.enforce(plan.objections, ctx.allowed)
                    problems += inject(ctx, "doctor", plan).stop()
        except (Refused, FaultError, ApiError) as error:
            problems.append(str(error))
        yield {"family": family, "supported": not problems, "problems": problems, "notes": notes}


def _harmless_plan(ctx: Context, family: str, ns: str) -> Plan:
    selection = {"ns": ns, "label_selector": _NOTHING}
    faults: dict[str, tuple[str, Callable[[], Json]]] = {
        "registry": ("throttle_registry", lambda: _registry_arguments(ctx)),
        "webhook": ("inject_webhook_latency", lambda: selection | {"delay": 0}),
        "storage": ("delay_provisioning", lambda: selection | {"delay": 1}),
        "termination": ("inject_grace_period", lambda: selection | {"seconds": 30, "hold": 0}),
    }
    name, arguments = faults[family]
    activity = activities_of(f"{family}.actions")[name]
    plan = activity.prepare(ctx, activity.arguments(arguments() | {"duration": 60}))
    assert isinstance(plan, Plan)
    return plan


def _registry_arguments(ctx: Context) -> Json:
    """One node stands for all, and one with containerd if there is any."""
    nodes = [node for node in node_query(EVERYTHING).list(ctx.api) if objects.is_true(node, "Ready")]
    nodes.sort(key=lambda node: (guards.has_opted_out(node), "containerd" not in str(node["status"]["nodeInfo"])))
    label = "kubernetes.io/hostname"
    selector = {label: objects.labels_of(nodes[0])[label]} if nodes else {}
    target = {"registry": ctx.settings.proxy_image.registry, "repositories": _NOTHING, "node_selector": selector}
    return target | {"bandwidth": "1GB/s"}
