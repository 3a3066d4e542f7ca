"""Holds the faults of admission webhooks."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.plan import Objection, Plan, Strength, delay_strength, reservation
from chaoskube_faults._faults.mechanisms.admission import AdmissionProxy, host_of
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._inputs.values import (
    ALL_NAMESPACES,
    Count,
    Duration,
    NamespaceOrAll,
    Seconds,
    Selector,
    Several,
    Share,
    Text,
    Whole,
    one_of,
)
from chaoskube_faults._kube import Json, kube, objects, units
from chaoskube_faults._kube.discovery import find_resource
from chaoskube_faults._kube.permissions import needs
from chaoskube_shared.behaviours.forwarding import Forwarding
from chaoskube_shared.behaviours.latency import Latency, Outcome
from chaoskube_shared.lines import Totals

from ._existing import TO_ADD_WEBHOOKS, TO_FAULT_INSTALLED, find_webhooks, objections_to_reach, target_of
from ._outage import fail_existing_webhook
from ._rules import KINDS, Kind, Operation, to_failing_closed

__all__ = ["delay_existing_webhook", "fail_existing_webhook", "inject_webhook_latency"]

_Policy = Literal["Ignore", "Fail"]
_FOR_ITS_MAINTAINER = (
    "Pause any tool that maintains this webhook's configuration, such as GitOps or cert-manager. During the "
    "fault, applying the configuration conflicts or is rejected. A new caBundle ends the fault, and makes the "
    "webhook's calls fail in every namespace for a moment."
)
_EFFECTS = {
    "allow": "allowing requests",
    "deny": "denying requests",
    "error": "answering with an error",
    "hang": "never answering",
    "expired-certificate": "with an expired certificate",
}
_NO_CALL = (
    "The API server never called the webhook. During the fault, create or change an object that the webhook's "
    "rules select, for example with roll_out."
)


@fault(TO_ADD_WEBHOOKS)
def inject_webhook_latency(
    ctx: Context,
    ns: NamespaceOrAll,
    delay: Seconds | None = None,
    duration: Duration = 600,
    timeout: Annotated[Duration, Field(ge=1, le=30, multiple_of=1)] = 30,
    failure_policy: Annotated[_Policy, one_of(_Policy)] = "Ignore",
    count: Annotated[Count, Field(le=16)] = 1,
    resources: Annotated[Several[Text], Field(min_length=1)] = ("pods",),
    operations: Annotated[Several[Operation], Field(min_length=1)] = ("CREATE",),
    label_selector: Selector = EVERYTHING,
    kind: Kind = "mutating",
    outcome: Annotated[Outcome, one_of(Outcome)] = "allow",
    jitter: Seconds = 0,
    share: Share = 1,
    seed: Whole = 0,
) -> Plan:
    """Add a slow or failing admission webhook, which answers the API server after `delay`.

    `outcome` is its answer, and only `allow` needs a `delay`. `jitter` varies the delay in both directions. `share`
    limits the fault to a random part of the calls, which `seed` makes repeatable. `count` adds several such webhooks.

    It is called for `operations` on the `resources` in `ns` that match `label_selector`. `timeout` and `failure_policy`
    are its `timeoutSeconds` and `failurePolicy`. The result's `hits` counts the calls that were delayed or failed.
    """
    expired = outcome == "expired-certificate"
    if delay is None and outcome == "allow":
        raise Refused(
            "inject_webhook_latency would do nothing without a `delay`. Give one, such as 5s, or set `outcome` "
            "to something other than allow."
        )
    if expired and share < 1:
        raise Refused(
            "In inject_webhook_latency, outcome=expired-certificate fails every call, so it cannot be limited to "
            "a `share`. Remove `share`."
        )
    served = [find_resource(ctx.api, spelling) for spelling in resources]
    verbs = ["*"] if "*" in operations else sorted(set(operations))
    rules = [
        {"apiGroups": [each.resource.group], "apiVersions": ["*"], "resources": [each.rule_name], "operations": verbs}
        for each in served
    ]
    objections = list(guards.of_namespace(ctx, ns, label_selector))
    objections += [
        Objection(
            "cluster-wide", f"{each} are cluster-scoped, so the webhook would affect them across the whole cluster"
        )
        for each in served
        if not each.namespaced
    ]
    if failure_policy == "Fail" or outcome == "deny":
        objections += to_failing_closed(rules)
    location = ctx.new_location()
    behaviour = Latency(
        delay=delay or 0,
        jitter=jitter,
        share=share,
        seed=seed,
        outcome=outcome,
        expired_host=host_of(location, expired=True),
    )
    proxy, namespaces = AdmissionProxy(location, behaviour, KINDS[kind]), guards.namespace_selector(ctx, ns)
    proxy.rejects = outcome == "deny" or (
        failure_policy == "Fail" and (outcome != "allow" or (delay or 0) - jitter > timeout)
    )
    shared: Json = {"timeoutSeconds": int(timeout), "failurePolicy": failure_policy, "expired": expired}
    for number in range(1, count + 1):
        proxy.add_webhook(f"latency-{number}", rules, namespaces, label_selector, **shared)

    def calls(totals: list[Totals]) -> list[Strength]:
        return [Strength(asked=outcome, measured=counted(proxy.count(totals), "call"))]

    timed = delay is not None and outcome not in ("hang", "expired-certificate")
    effect = _EFFECTS[outcome] + (f" after {units.format_seconds(delay or 0)}" if timed else "")
    targets = [f"{'/'.join(verbs)} {each} in {ns} {label_selector}".strip() for each in served]
    return Plan(
        mechanism=proxy,
        summary=(
            f"{counted(count, f'{kind} webhook')} added, {effect} (timeout {timeout:g}s, failurePolicy "
            f"{failure_policy}), called for "
        )
        + ", ".join(targets),
        duration=duration,
        targets=targets,
        objections=objections,
        strength=delay_strength(delay or 0, jitter) if timed else calls,
        if_no_hits=_NO_CALL,
    )


@fault(TO_FAULT_INSTALLED | needs("cluster", "get", kube.SERVICES))
def delay_existing_webhook(
    ctx: Context,
    name: Text,
    delay: Seconds,
    duration: Duration = 600,
    ns: NamespaceOrAll | None = None,
    kind: Kind | None = None,
    jitter: Seconds = 0,
    share: Share = 1,
    seed: Whole = 0,
) -> Plan:
    """Make an admission webhook that is installed in the cluster answer `delay` later. Its answer stays the same.

    `name` is a webhook configuration, or one webhook in it, and `kind` tells mutating from validating if both have that
    name. Without `ns`, calls for every namespace are delayed, except system namespaces and those that opted out.
    `jitter` varies the delay in both directions. `share` limits the fault to a random part of the calls, which `seed`
    makes repeatable. The result's `hits` counts the calls that were delayed.
    """
    installed = find_webhooks(ctx, name, kind)
    (configuration, webhooks), resource = installed, installed.resource
    one_ns = None if ns == ALL_NAMESPACES else ns
    objections = objections_to_reach(ctx, ns)
    closed = [rule for hook in webhooks if hook["failurePolicy"] == "Fail" for rule in hook.get("rules", ())]
    location = ctx.new_location()
    behaviour = Forwarding(
        targets=[target_of(ctx.api, hook) for hook in webhooks],
        ns=one_ns,
        spared=[*guards.spared_namespaces(ctx), location.namespace],
        delay=delay,
        jitter=jitter,
        share=share,
        seed=seed,
    )
    proxy = AdmissionProxy(location, behaviour, resource)
    proxy.rules = replace(behaviour, redirection=proxy.redirect(configuration, webhooks))
    return Plan(
        mechanism=proxy,
        summary=f"the admission webhook {name} answers {units.format_seconds(delay)} later for requests in "
        f"{one_ns or 'every namespace'}",
        duration=duration,
        targets=[f"{hook['name']} in {objects.title_of(configuration)}" for hook in webhooks],
        objections=[*objections, *to_failing_closed(closed)],
        notes=[
            _FOR_ITS_MAINTAINER,
            *(
                f"The delay can make the webhook {hook['name']} time out, since its timeoutSeconds is "
                f"{hook['timeoutSeconds']}. Its failurePolicy: {hook['failurePolicy']} then applies."
                for hook in webhooks
                if delay + jitter >= hook["timeoutSeconds"]
            ),
        ],
        exclusive=reservation(resource.kind, None, EVERYTHING, configuration=[objects.name_of(configuration)]),
        strength=delay_strength(delay, jitter),
        if_no_hits=_NO_CALL,
    )
