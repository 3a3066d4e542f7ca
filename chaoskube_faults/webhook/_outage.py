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

_WORDS = {"down": "is down", "error": "errs", "hang": "hangs", "expired-certificate": "has an expired certificate"}


@fault(TO_FAULT_INSTALLED)
def fail_existing_webhook(
    ctx: Context,
    name: Text,
    outcome: Annotated[Outage, one_of(Outage)] = "down",
    duration: Duration = 600,
    ns: NamespaceOrAll | None = None,
    kind: Kind | None = None,
) -> Plan:
    """Put an installed webhook out of order. `outcome` is down, error, hang or expired-certificate.

    Its own failure policy decides what follows. `name` and `ns` are as for `delay_existing_webhook`. Objects that have
    no namespace are left alone. A hit is a call that failed.
    """
    installed = find_webhooks(ctx, name, kind)
    configuration, location = installed.configuration, ctx.new_location()
    if not (webhooks := [hook for hook in installed.webhooks if _namespaced_rules(hook)]):
        raise Refused(f"{name} is called for no object that has a namespace.")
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
        summary=f"{name} {_WORDS[outcome]} for {one_ns or 'every namespace'}",
        duration=duration,
        targets=[f"{hook['name']} in {objects.title_of(configuration)}" for hook in webhooks],
        objections=[
            *objections_to_reach(ctx, ns),
            *to_failing_closed([rule for hook in closed for rule in _namespaced_rules(hook)]),
        ],
        notes=[
            f"{hook['name']} fails open. What is admitted without it stays so after the fault, until it is replaced."
            for hook in skipped
        ],
        exclusive=reservation(configuration["kind"], None, EVERYTHING, configuration=[objects.name_of(configuration)]),
        strength=lambda totals: [Strength(asked=outcome, measured=counted(proxy.count(totals), "call"))],
        if_no_hits="The API server never called the webhook. Create or change an object that it selects.",
    )


def _namespaced_rules(webhook: Json) -> list[Json]:
    return [rule | {"scope": "Namespaced"} for rule in webhook.get("rules", ()) if rule.get("scope") != "Cluster"]


def _spared(ctx: Context, own: str) -> Term:
    return Term(guards.NAME_LABEL, "In", (*guards.spared_namespaces(ctx), own))
