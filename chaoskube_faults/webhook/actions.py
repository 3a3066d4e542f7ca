"""Faults of admission webhooks."""

from typing import Annotated, Literal

from pydantic import Field

from chaoskube_faults._cluster import ApiError, Json, kube, objects, units
from chaoskube_faults._cluster.discovery import find_resource
from chaoskube_faults._cluster.permissions import needs
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.selectors import EVERYTHING, LabelSelector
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
from chaoskube_faults._lifecycle import FaultError, guards
from chaoskube_faults._lifecycle.activity import fault
from chaoskube_faults._lifecycle.admission import TO_ADMIT, Admission
from chaoskube_faults._lifecycle.context import Context
from chaoskube_faults._lifecycle.findings import counted
from chaoskube_faults._lifecycle.plan import Objection, Plan, Strength, claim, delay_strength
from chaoskube_faults._proxies.faultproxy.redirection import redirect_webhooks

from ._existing import find_webhooks, target_of
from ._rules import KINDS, Kind, Operation, to_failing_closed

__all__ = ["delay_existing_webhook", "inject_webhook_latency"]

_Policy = Literal["Ignore", "Fail"]
_Outcome = Literal["allow", "hang", "error", "deny", "expired-certificate"]
_TO_ADD_WEBHOOKS = TO_ADMIT | needs("cluster", "create patch delete", *KINDS.values())
_NO_CALL = "The API server never called the webhook. Create or change a selected object during the fault."


@fault(_TO_ADD_WEBHOOKS)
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
    outcome: Annotated[_Outcome, one_of(_Outcome)] = "allow",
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
    admission = Admission(ctx.new_site(), KINDS[kind])
    shared: Json = {"timeoutSeconds": int(timeout), "failurePolicy": failure_policy, "expired": expired}
    webhooks = [
        admission.webhook(f"latency-{number}", rules, guards.namespace_selector(ctx, ns), label_selector, **shared)
        for number in range(1, count + 1)
    ]
    timed = delay is not None and outcome not in ("hang", "expired-certificate")
    effect = f"{outcome} after {units.format_seconds(delay or 0)}" if timed else outcome
    targets = [f"{'/'.join(verbs)} {each} in {ns} {label_selector}".strip() for each in served]
    return admission.plan(
        webhooks,
        summary=f"{counted(count, f'{kind} webhook')} ({effect}; timeout {timeout:g}s, {failure_policy}) on "
        + ", ".join(targets),
        duration=duration,
        targets=targets,
        objections=objections,
        rules={"behaviour": "latency", "delay": delay or 0, "jitter": jitter, "share": share, "seed": seed}
        | {"outcome": outcome, "expired_host": admission.host(expired=True)},
        strength=delay_strength(delay or 0, jitter)
        if timed
        else lambda totals: [Strength(outcome, counted(sum(proxy["hits"] for proxy in totals), "call"))],
        if_no_hits=_NO_CALL,
    )


@fault(_TO_ADD_WEBHOOKS | needs("cluster", "get list watch", *KINDS.values()) | needs("cluster", "get", kube.SERVICES))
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
    configuration, webhooks = find_webhooks(ctx.api, name, kind)
    resource = next(found for found in KINDS.values() if found.kind == configuration["kind"])
    title, admission = objects.name_of(configuration), Admission(ctx.new_site(), resource)
    one_ns = None if ns == ALL_NAMESPACES else ns
    # A webhook has a reach of its own, so on a small cluster that alone is no cluster-wide selection.
    objections = list(guards.of_namespace(ctx, ns or ALL_NAMESPACES) if ns or guards.is_large(ctx) else ())
    closed = [rule for hook in webhooks if hook["failurePolicy"] == "Fail" for rule in hook.get("rules", ())]
    # The proxy's successor must be admitted while the proxy is dead.
    exclusion = LabelSelector.parse(f"{guards.NAME_LABEL}!={admission.site.namespace}").to_api()["matchExpressions"][0]
    step: Json = {
        "op": "restore-webhooks",
        "path": resource.at(name=title),
        "managed_fields": configuration["metadata"].get("managedFields", []),
        "webhooks": {
            hook["name"]: {
                "original": hook["clientConfig"],
                "ours": admission.client_config(f"/forward/{number}"),
                "exclusion": None if exclusion in hook["namespaceSelector"].get("matchExpressions", ()) else exclusion,
            }
            for number, hook in enumerate(webhooks)
        },
    }

    def switch() -> None:
        try:
            redirect_webhooks(ctx.api, step)
        except (ValueError, ApiError) as error:
            raise FaultError(f"Cannot redirect {title}: {error}") from error

    return admission.plan(
        [],
        switch=switch,
        first_undo=[step],
        grants=needs("cluster", "get list watch patch", resource, name=title),
        summary=f"{name} answers {units.format_seconds(delay)} later for {one_ns or 'every namespace'}",
        duration=duration,
        targets=[f"{hook['name']} in {objects.title_of(configuration)}" for hook in webhooks],
        objections=[*objections, *to_failing_closed(closed)],
        notes=[
            f"{hook['name']} times out after {hook['timeoutSeconds']}s, and its policy is {hook['failurePolicy']}."
            for hook in webhooks
            if delay + jitter >= hook["timeoutSeconds"]
        ],
        exclusive=claim(resource.kind, None, EVERYTHING, configuration=[title]),
        rules={"behaviour": "forwarding", "delay": delay, "jitter": jitter, "share": share, "seed": seed}
        | {"ns": one_ns, "spared": [*guards.spared_namespaces(ctx), admission.site.namespace], "redirection": step}
        | {"targets": [target_of(ctx.api, hook) for hook in webhooks]},
        strength=delay_strength(delay, jitter),
        if_no_hits=_NO_CALL,
    )
