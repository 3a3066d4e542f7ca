"""Puts an installed webhook out of order.

A broken twin with the webhook's name, rules and policy stands in for it in the chosen namespaces, so that no other
namespace's request passes through us. A webhook that fails closed is not even edited: its twin's failure is enough.
"""

from dataclasses import replace
from typing import Annotated

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.plan import Plan, Strength, reservation
from chaoskube_faults._faults.mechanisms.admission import AdmissionProxy
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._inputs.selectors import EVERYTHING, LabelSelector, Term
from chaoskube_faults._inputs.values import ALL_NAMESPACES, Duration, NamespaceOrAll, Text, one_of
from chaoskube_faults._kube import Json, objects
from chaoskube_faults._kube.workloads import only
from chaoskube_shared.behaviours.outage import Outage, OutOfOrder

from ._existing import TO_FAULT_INSTALLED, find_webhooks, objections_to_reach
from ._rules import Kind, to_failing_closed

_WORDS = {
    "down": "is down",
    "error": "answers with errors",
    "hang": "hangs",
    "expired-certificate": "has an expired certificate",
}


@fault(TO_FAULT_INSTALLED)
def fail_existing_webhook(
    ctx: Context,
    name: Text,
    outcome: Annotated[Outage, one_of(Outage)] = "down",
    duration: Duration = 600,
    ns: NamespaceOrAll | None = None,
    kind: Kind | None = None,
) -> Plan:
    """Make an admission webhook that is installed in the cluster fail, in the way that `outcome` names.

    The webhook's own `failurePolicy` decides whether requests are then rejected or let through. `name` is a webhook
    configuration, or one webhook in it, and `kind` tells mutating from validating if both have that name. Without `ns`
    it fails for every namespace, except system namespaces and those that opted out. Cluster-scoped objects are not
    affected. The result's `hits` counts the calls that failed.
    """
    installed = find_webhooks(ctx, name, kind)
    configuration, location = installed.configuration, ctx.new_location()
    if not (webhooks := [hook for hook in installed.webhooks if _namespaced_rules(hook)]):
        raise Refused(
            f"The webhook {name} handles only cluster-scoped objects, and fail_existing_webhook affects only "
            "objects in namespaces. Choose another webhook."
        )
    one_ns, behaviour = None if ns == ALL_NAMESPACES else ns, OutOfOrder(outcome=outcome)
    chosen = guards.namespace_selector(ctx, ns or ALL_NAMESPACES)
    proxy = AdmissionProxy(location, behaviour, installed.resource)
    for number, hook in enumerate(webhooks):
        namespaces = LabelSelector((*LabelSelector.from_api(hook["namespaceSelector"]).terms, *chosen.terms))
        selection = _namespaced_rules(hook), namespaces, LabelSelector.from_api(hook["objectSelector"])
        matching = only(hook, "matchPolicy", "matchConditions")
        if outcome in ("down", "expired-certificate"):
            proxy.add_webhook(f"count-{number}", *selection, **matching)
        twin = matching | only(hook, "name", "failurePolicy", "timeoutSeconds")
        proxy.add_webhook(
            f"twin-{number}", *selection, expired=outcome == "expired-certificate", down=outcome == "down", **twin
        )
    closed = [hook for hook in webhooks if hook["failurePolicy"] == "Fail"]
    proxy.rejects = bool(closed)
    if skipped := [hook for hook in webhooks if hook not in closed]:
        others = Term(guards.NAME_LABEL, "NotIn", (one_ns,)) if one_ns else _spared(ctx, location.namespace)
        proxy.rules = replace(behaviour, redirection=proxy.confine(configuration, skipped, others))
    return Plan(
        mechanism=proxy,
        summary=f"the admission webhook {name} {_WORDS[outcome]} for requests in {one_ns or 'every namespace'}",
        duration=duration,
        targets=[f"{hook['name']} in {objects.title_of(configuration)}" for hook in webhooks],
        objections=[
            *objections_to_reach(ctx, ns),
            *to_failing_closed([rule for hook in closed for rule in _namespaced_rules(hook)]),
        ],
        notes=[
            f"The webhook {hook['name']} has failurePolicy: Ignore, so objects are admitted without it during the "
            "fault. They keep lacking its changes afterwards, until they are replaced."
            for hook in skipped
        ],
        exclusive=reservation(configuration["kind"], None, EVERYTHING, configuration=[objects.name_of(configuration)]),
        strength=lambda totals: [Strength(asked=outcome, measured=counted(proxy.count(totals), "call"))],
        if_no_hits="The API server never called the webhook. During the fault, create or change an object that the "
        "webhook's rules select.",
    )


def _namespaced_rules(webhook: Json) -> list[Json]:
    return [rule | {"scope": "Namespaced"} for rule in webhook.get("rules", ()) if rule.get("scope") != "Cluster"]


def _spared(ctx: Context, own: str) -> Term:
    return Term(guards.NAME_LABEL, "In", (*guards.spared_namespaces(ctx), own))
