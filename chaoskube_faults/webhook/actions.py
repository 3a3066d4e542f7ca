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
    "Pause whatever maintains this webhook. During the fault, an apply of its configuration conflicts or is rejected, "
    "and a new caBundle fails its calls in every namespace for the moment until the fault has ended."
)
_NO_CALL = "The API server never called the webhook. Create or change a selected object during the fault."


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
    """Add `count` webhooks that each answer after `delay`, give or take `jitter`, for a `share` of the requests.

    `outcome` is what they answer: allow, deny, error, hang or expired-certificate. Only allow needs a `delay`. A hit
    is a call that was delayed or failed.
    """
    expired = outcome == "expired-certificate"
    if delay is None and outcome == "allow":
        raise Refused("inject_webhook_latency: delay is required, unless outcome is something other than allow")
    if expired and share < 1:
        raise Refused("inject_webhook_latency: a certificate expires for every call, so share must be 1")
    served = [find_resource(ctx.api, spelling) for spelling in resources]
    verbs = ["*"] if "*" in operations else sorted(set(operations))
    rules = [
        {"apiGroups": [each.resource.group], "apiVersions": ["*"], "resources": [each.rule_name], "operations": verbs}
        for each in served
    ]
    objections = list(guards.of_namespace(ctx, ns, label_selector))
    objections += [Objection("cluster-wide", f"{each} are in no namespace") for each in served if not each.namespaced]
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
    effect = f"{outcome} after {units.format_seconds(delay or 0)}" if timed else outcome
    targets = [f"{'/'.join(verbs)} {each} in {ns} {label_selector}".strip() for each in served]
    return Plan(
        mechanism=proxy,
        summary=f"{counted(count, f'{kind} webhook')} ({effect}; timeout {timeout:g}s, {failure_policy}) on "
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
    """Make an installed webhook answer `delay` later. It still gives its own answer.

    `name` is a webhook configuration, or one webhook in it. Without `ns`, calls for every namespace are delayed,
    except system and opted-out ones. A hit is a call that was delayed.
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
        summary=f"{name} answers {units.format_seconds(delay)} later for {one_ns or 'every namespace'}",
        duration=duration,
        targets=[f"{hook['name']} in {objects.title_of(configuration)}" for hook in webhooks],
        objections=[*objections, *to_failing_closed(closed)],
        notes=[
            _FOR_ITS_MAINTAINER,
            *(
                f"{hook['name']} times out after {hook['timeoutSeconds']}s, and its policy is {hook['failurePolicy']}."
                for hook in webhooks
                if delay + jitter >= hook["timeoutSeconds"]
            ),
        ],
        exclusive=reservation(resource.kind, None, EVERYTHING, configuration=[objects.name_of(configuration)]),
        strength=delay_strength(delay, jitter),
        if_no_hits=_NO_CALL,
    )
