"""Holds the probes for what a Service's users get."""

import json
import time
from collections import Counter
from collections.abc import Hashable
from dataclasses import asdict, replace
from typing import Annotated, Any

from pydantic import Field

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import TO_INJECT, probe
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.observer_plan import ObserverPlan
from chaoskube_faults._faults.activities.placement import keep_off_stalled_nodes
from chaoskube_faults._faults.activities.probing import ProbeOutcome, unseen
from chaoskube_faults._faults.activities.readiness import await_ready
from chaoskube_faults._faults.lifecycle.mechanism import Mechanism
from chaoskube_faults._faults.mechanisms.detour import NETWORK_POLICIES
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._inputs.values import Duration, Namespace, Seconds, Several, Share, Text, matching, one_of
from chaoskube_faults._kube import Query, kube, objects, tolerating, units
from chaoskube_faults._kube.model import Pod, Service, Workload
from chaoskube_faults._kube.permissions import lacking, needs
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_faults._kube.workloads import TO_READ_WORKLOADS, event_query
from chaoskube_shared import spans, traffic
from chaoskube_shared.traffic import CONTENT_FILE, Connections, Content, Method, Protocol, TrafficRules

from ._client import Client
from ._content import content_of
from ._request_log import Summary
from ._target import find_service, target_of
from ._trust import BusyMachine

__all__ = ["requests_succeed"]

TO_FIND_SERVICES = needs("target", "list", kube.SERVICES)
_TO_KEEP_SECRETS = needs("proxy", "create get delete", kube.SECRETS)
_Path = Annotated[Text, matching(r"[!-~]{1,2000}", "a path: percent-encode spaces and letters outside ASCII")]
_SHORTEST_TIMEOUT = 2
_AFTERMATH_SECONDS = 1  # a pod that has just gone may still be in its nodes' rules
_LONGEST_AFTERMATH = 60
_WITH_LESS_LOAD = "Run it again with less load on the machine."


def _watch(ctx: Context, given: Values) -> ObserverPlan:
    ns, service = given["ns"], find_service(ctx, given["ns"], given["service"])
    selector, title = LabelSelector.parse(service["spec"]["selector"]), objects.title_of(service)
    workloads = ctx.workloads_behind(ns, selector)
    pods = [one.pod for one in workloads] or list(map(Pod, Query(kube.PODS, ns, str(selector)).list(ctx.api)))
    target = target_of(Service(service), ns, next(iter(pods), Pod({})), given["port"], given["protocol"], given["path"])
    rules = TrafficRules(**target._asdict(), rate=given["rate"], max_latency=given["max_latency"])
    rules = replace(rules, timeout=given["timeout"] or max(target.timeout, _SHORTEST_TIMEOUT, rules.max_latency or 0))
    other_paths = {"/" + path.removeprefix("/"): None for path in given["other_paths"]}
    if given["method"] == "GET":
        other_paths.pop(rules.path, None)
    rules = replace(rules, method=given["method"], connections=given["connections"], other_paths=list(other_paths))
    asked = ", ".join([f"{rules.method} {rules.path}".removeprefix("GET "), *other_paths])
    where = f"port {rules.port}" if rules.protocol == "tcp" else f"port {rules.port}, {asked}"
    summary = f"send {rules.rate:g} {rules.protocol} requests a second to {title} in {ns} ({where})"
    mechanism = Mechanism("traffic", ctx.new_location(), rules)
    keep_off_stalled_nodes(ctx, mechanism)
    if (content := content_of(given, rules.protocol)) != Content():
        if missing := lacking(ctx.api, [(need, ctx.standing_namespace) for need in _TO_KEEP_SECRETS]):
            raise Refused(
                f"`headers` and `body` reach the client in a Secret. That needs permission to {listed(missing, 3)}."
            )
        mechanism.secret_files = {CONTENT_FILE: json.dumps(asdict(content))}
    objections = list(guards.of_place(ctx, ns))

    def start() -> Client:
        guards.enforce(objections, ctx.allowed)
        await_ready(ctx.api, ns, selector, max((one.start_seconds for one in workloads), default=30))
        client = ctx.run.observers.add(_key(given), Client(ctx, mechanism, ns, title, selector, summary))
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
    sending = {name: value for name, value in given.items() if name not in ("at_least", "max_outage")}
    return json.dumps(sending | {"rate": float(given["rate"])}, sort_keys=True, default=str)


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
    connections: Annotated[Connections, one_of(Connections)] = "browser",
    method: Annotated[Method, one_of(Method)] = "GET",
    headers: dict[str, Text] | None = None,
    body: str | dict[str, Any] | list[Any] | None = None,
    other_paths: Several[_Path] = (),
) -> ProbeOutcome:
    """True if the requests that a client pod has sent to the Service since the run began have succeeded.

    None may fail, unless `at_least` gives the share that must succeed, or `max_outage` the time that may have failures.
    One that takes longer than `max_latency` has failed. `port`, `path` and `protocol` come from the Service and its
    pods' readiness probe. `rate` is in requests a second. With `connections` of `kept` or `both`, a request that is cut
    in flight has failed, where a `browser` sends it again. `other_paths` take turns with `path`, and get a GET. It
    cannot tell, and does not pass, if a busy machine can explain the failures.
    """
    given: Values = {"ns": ns, "service": service, "port": port, "path": path, "protocol": protocol, "rate": rate}
    given |= {"max_latency": max_latency, "timeout": timeout, "connections": connections}
    given |= {"method": method, "headers": headers, "body": body, "other_paths": other_paths}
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
        before := _ended_before(ctx, client, ctx.run.clock.method_began)
    ):
        raise FaultError(f"Before any fault, {_told(title, before)}. {_likely_cause(ctx, ns, client, before)}")
    until = time.time() + (0 if undisturbed else _AFTERMATH_SECONDS)
    deadline = until + _LONGEST_AFTERMATH
    while True:  # an outage that still goes on may yet outgrow its limit
        client.await_word_of(until)
        found = client.summary(None, until)
        going_on = found.outages and found.outages[-1].ended > until - _AFTERMATH_SECONDS
        trusted = client.trusted_summary(until, ctx.run.faults)
        if undisturbed or not going_on or not is_acceptable(trusted) or until > deadline:
            break
        until += _AFTERMATH_SECONDS
    message, outage = _told(title, found), round(spans.total(found.outages), 3)
    details = {"requests": found.requests, "failures": dict(found.failures), **client.conditions}
    if not is_acceptable(found):
        if is_acceptable(trusted):
            reason, _ = trusted.doubts.most_common(1)[0]
            raise BusyMachine(f"{message}, but a busy machine can explain that: {reason}. {_WITH_LESS_LOAD}")
        if undisturbed:
            return ProbeOutcome(False, f"{message}. {_likely_cause(ctx, ns, client, found)}", details=details)
        return ProbeOutcome(False, message, outage, max_outage, symptom=Symptom.LOST_REQUESTS, details=details)
    lost = round(spans.total(found.blind) * rate)  # if all that was not seen had failed
    worst = replace(found, requests=found.requests + lost, outages=found.outages + found.blind)
    if found.blind and not is_acceptable(replace(worst, failures=found.failures + Counter(unseen=lost))):
        raise unseen(title, found.blind, client.end_reason or "its client was not running, or could not be heard")
    if (trust := client.trust(ctx.run.faults)).departures and (doubt := trust.doubt_of_a_pass(_stops(ctx, ns))):
        raise BusyMachine(f"{message}, but the lag of its endpoints tested nothing: {doubt}. {_WITH_LESS_LOAD}")
    if client.statuses:
        message += f" (it answers {listed(client.statuses, 3)}, as it did at first)"
    if found.uncounted:
        message += f", leaving out {found.uncounted} that failed as pods were replaced for a fault to begin or end"
    if client.left_out:
        message += f", leaving out {listed(client.left_out, 3)}, which it did not answer at first"
    return ProbeOutcome(True, message, outage, max_outage, details=details)


def _ended_before(ctx: Context, client: Client, moment: float) -> Summary:
    """Sum up the requests that were over by `moment`. A slow one that was sent before it may be cut after it."""
    slowest = client.summary(None, moment).slowest or 0
    return client.trusted_summary(moment - traffic.WINDOW_SECONDS - slowest, ctx.run.faults)


def _stops(ctx: Context, ns: str) -> dict[str, float]:
    """Return when a kubelet began to stop each pod, by the pod's uid and the runner's clock."""
    kills = [event for event in event_query(ns, reason="Killing").list(ctx.api) if event.get("firstTimestamp")]
    return {e["involvedObject"].get("uid"): objects.epoch(e["firstTimestamp"]) - ctx.api.clock_skew for e in kills}


def _told(title: str, found: Summary) -> str:
    if not found.failed:
        return f"{title} answered all {found.requests} requests"
    kinds = ", ".join(f"{count} {kind}" for kind, count in found.failures.most_common())
    lasted = units.format_seconds(spans.total(found.outages))
    return f"{title} failed {found.failed} of {found.requests} requests ({kinds}), over {lasted}"


def _likely_cause(ctx: Context, ns: str, client: Client, found: Summary) -> str:
    rules, (commonest, _) = client.rules, found.failures.most_common(1)[0]
    commonest, _, other_path = commonest.partition(" for ")
    if commonest in (traffic.TIMED_OUT, traffic.REFUSED):
        policies = []
        with tolerating(403):
            policies = [objects.title_of(item) for item in Query(NETWORK_POLICIES, ns).list(ctx.api)]
        if policies or commonest == traffic.TIMED_OUT:
            return (
                f"A NetworkPolicy may keep the client out ({listed(policies, 3) or 'none could be read'}): allow "
                "ingress from pods with the label app.kubernetes.io/managed-by=chaoskube-faults in any namespace. If "
                "the Service is just slow, raise `timeout`."
            )
        return f"No Ready pod listens behind port {rules.port}: check the Service's targetPort, or give `port`."
    return {
        traffic.SERVER_ERROR: f"It answers {other_path or rules.path} with an error: mend it, or give another `path`.",
        traffic.SLOW: "It is slower than `max_latency` even now.",
        traffic.UNRESOLVED: "A headless Service needs the cluster's DNS, and a Ready pod.",
    }.get(commonest, f"It may not speak {rules.protocol}, or demands a mesh's client certificate: give `protocol`.")
