"""Holds the probes for what a Service's users get."""

import time
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import TO_INJECT, probe
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.observer_plan import ObserverPlan
from chaoskube_faults._faults.activities.probing import ProbeOutcome, unseen
from chaoskube_faults._faults.activities.readiness import await_ready
from chaoskube_faults._faults.lifecycle.mechanism import Mechanism
from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._inputs.values import Duration, Namespace, Seconds, Share, Text, matching, one_of
from chaoskube_faults._kube import Query, Resource, kube, objects, tolerating, units
from chaoskube_faults._kube.model import Pod, Service, Workload
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_faults._kube.workloads import TO_READ_WORKLOADS
from chaoskube_shared import spans, traffic
from chaoskube_shared.traffic import Protocol, TrafficRules

from ._client import Client
from ._request_log import Summary
from ._target import find_service, target_of

__all__ = ["requests_succeed"]

TO_FIND_SERVICES = needs("target", "list", kube.SERVICES)
_POLICIES = Resource("networking.k8s.io/v1", "networkpolicies", "NetworkPolicy")
_Path = Annotated[Text, matching(r"[!-~]{1,2000}", "a path: percent-encode spaces and letters outside ASCII")]
_SHORTEST_TIMEOUT = 2
_AFTERMATH_SECONDS = 1  # a pod that has just gone may still be in its nodes' rules
_LONGEST_AFTERMATH = 60


def _watch(ctx: Context, given: Values) -> ObserverPlan:
    ns, service = given["ns"], find_service(ctx, given["ns"], given["service"])
    selector, title = LabelSelector.parse(service["spec"]["selector"]), objects.title_of(service)
    workloads = ctx.workloads_behind(ns, selector)
    pods = [one.pod for one in workloads] or list(map(Pod, Query(kube.PODS, ns, str(selector)).list(ctx.api)))
    target = target_of(Service(service), ns, next(iter(pods), Pod({})), given["port"], given["protocol"], given["path"])
    rules = TrafficRules(**target._asdict(), rate=given["rate"], max_latency=given["max_latency"])
    rules = replace(rules, timeout=given["timeout"] or max(target.timeout, _SHORTEST_TIMEOUT, rules.max_latency or 0))
    where = f"port {rules.port}" if rules.protocol == "tcp" else f"port {rules.port}, {rules.path}"
    summary = f"send {rules.rate:g} {rules.protocol} requests a second to {title} in {ns} ({where})"
    mechanism = Mechanism("traffic", ctx.new_location(), rules)

    objections = list(guards.of_place(ctx, ns))

    def start() -> Client:
        guards.enforce(objections, ctx.allowed)
        await_ready(ctx.api, ns, selector, max((one.start_seconds for one in workloads), default=30))
        client = ctx.run.observers.add(_key(given), Client(ctx.access, mechanism, ns, title, summary))
        try:
            client.start()
        except BaseException:
            if not client.stop():
                ctx.run.observers.remove(client)
            raise
        return client

    return ObserverPlan(
        summary=f"{summary}, for the whole run",
        targets=[title],
        objections=objections,
        mechanism=mechanism,
        start=lambda: ctx.run.observers.find_or_start(Client, _key(given), start),
    )


def _key(given: Values) -> Hashable:
    """Return the key of a probe's client. Probes that differ only in what they accept share one."""
    return frozenset((name, value) for name, value in given.items() if name not in ("at_least", "max_outage"))


def _subjects(ctx: Context, given: Values) -> list[Workload]:
    selector = LabelSelector.parse(find_service(ctx, given["ns"], given["service"])["spec"]["selector"])
    return ctx.workloads_behind(given["ns"], selector)


@probe(TO_INJECT | TO_READ_WORKLOADS | TO_FIND_SERVICES, watch=_watch, subjects=_subjects, looks_back=True)
def requests_succeed(
    ctx: Context,
    ns: Namespace,
    service: Text,
    port: Text | None = None,
    path: _Path | None = None,
    protocol: Annotated[Protocol, one_of(Protocol)] | None = None,
    rate: Annotated[float, Field(ge=1, le=500)] = 50,
    at_least: Share | None = None,
    max_outage: Seconds | None = None,
    max_latency: Duration | None = None,
    timeout: Annotated[Duration, Field(le=60)] | None = None,
) -> ProbeOutcome:
    """True if the requests that a client pod has sent to the Service since the run began have succeeded.

    None may fail, unless `at_least` gives the share that must succeed, or `max_outage` the time that may have failures.
    One that takes longer than `max_latency` has failed. `port`, `path` and `protocol` come from the Service and its
    pods' readiness probe. `rate` is in requests a second.
    """
    given = {"ns": ns, "service": service, "port": port, "path": path, "protocol": protocol, "rate": rate}
    given |= {"max_latency": max_latency, "timeout": timeout}
    is_first = not ctx.run.observers.find(Client, _key(given))
    if is_first:
        _watch(ctx, given).start()
    client, title = ctx.run.observers.find(Client, _key(given)), f"service/{service.rpartition('/')[2]}"
    assert client

    def is_acceptable(found: Summary) -> bool:
        if at_least is None and max_outage is None:
            return not found.failed
        enough = at_least is None or found.requests - found.failed >= at_least * found.requests
        return enough and (max_outage is None or spans.total(found.outages) <= max_outage)

    undisturbed = ctx.run.clock.method_began is None and (is_first or ctx.run.controlled)
    if ctx.run.clock.method_began and not is_acceptable(
        before := client.summary(None, ctx.run.clock.method_began - traffic.WINDOW_SECONDS)
    ):
        raise FaultError(f"Before any fault, {_told(title, before)}. {_likely_cause(ctx, ns, client, before)}")
    until = time.time() + (0 if undisturbed else _AFTERMATH_SECONDS)
    deadline = until + _LONGEST_AFTERMATH
    while True:  # an outage that still goes on may yet outgrow its limit
        client.await_word_of(until)
        found = client.summary(None, until)
        going_on = found.outages and found.outages[-1].ended > until - _AFTERMATH_SECONDS
        if undisturbed or not going_on or not is_acceptable(found) or until > deadline:
            break
        until += _AFTERMATH_SECONDS
    message, outage = _told(title, found), round(spans.total(found.outages), 3)
    details = {"requests": found.requests, "failures": dict(found.failures)}
    if not is_acceptable(found):
        if undisturbed:
            return ProbeOutcome(False, f"{message}. {_likely_cause(ctx, ns, client, found)}", details=details)
        return ProbeOutcome(False, message, outage, max_outage, symptom=Symptom.LOST_REQUESTS, details=details)
    lost = round(spans.total(found.blind) * rate)  # if all that was not seen had failed
    worst = replace(found, requests=found.requests + lost, outages=found.outages + found.blind)
    if found.blind and not is_acceptable(replace(worst, failures=found.failures + Counter(unseen=lost))):
        raise unseen(title, found.blind, client.end_reason or "its client was not running, or could not be heard")
    if client.statuses:
        message += f" (it answers {listed(client.statuses, 3)}, as it did at first)"
    return ProbeOutcome(True, message, outage, max_outage, details=details)


def _told(title: str, found: Summary) -> str:
    if not found.failed:
        return f"{title} answered all {found.requests} requests"
    kinds = ", ".join(f"{count} {kind}" for kind, count in found.failures.most_common())
    lasted = units.format_seconds(spans.total(found.outages))
    return f"{title} failed {found.failed} of {found.requests} requests ({kinds}), over {lasted}"


def _likely_cause(ctx: Context, ns: str, client: Client, found: Summary) -> str:
    rules, (commonest, _) = client.rules, found.failures.most_common(1)[0]
    if commonest in (traffic.TIMED_OUT, traffic.REFUSED):
        policies = []
        with tolerating(403):
            policies = [objects.title_of(item) for item in Query(_POLICIES, ns).list(ctx.api)]
        if policies or commonest == traffic.TIMED_OUT:
            return (
                f"A NetworkPolicy may keep the client out ({listed(policies, 3) or 'none could be read'}): allow "
                "ingress from pods with the label app.kubernetes.io/managed-by=chaoskube-faults in any namespace."
            )
        return f"No Ready pod listens behind port {rules.port}: check the Service's targetPort, or give `port`."
    return {
        traffic.SERVER_ERROR: f"It answers {rules.path} with an error: mend that, or give another `path`.",
        traffic.SLOW: "It is slower than `max_latency` even now.",
        traffic.UNRESOLVED: "A headless Service needs the cluster's DNS, and a Ready pod.",
    }.get(commonest, f"It may not speak {rules.protocol}, or demands a mesh's client certificate: give `protocol`.")
