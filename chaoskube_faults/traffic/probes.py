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
from chaoskube_faults._faults.activities.probing import Outage, ProbeOutcome, unseen
from chaoskube_faults._faults.activities.readiness import await_ready
from chaoskube_faults._faults.lifecycle.mechanism import Mechanism
from chaoskube_faults._faults.mechanisms.detour import NETWORK_POLICIES
from chaoskube_faults._faults.observers.outages import describe_outage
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
                "requests_succeed passes `headers` and `body` to its client pod in a Secret, "
                f"but you lack permission to {listed(missing, 3)}. Get that permission, or "
                "leave out `headers` and `body`."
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
    """True if the Service has answered the test requests that were sent to it since the run began.

    A client pod in the cluster sends `rate` requests a second. By default none may fail. `at_least` sets the share that
    must succeed instead, and `max_outage` the total time in which requests may fail. A request also fails if it takes
    longer than `max_latency`, or gets no answer within `timeout`.

    `port`, `path` and `protocol` default to those of the Service and of its pods' readiness probe. `method`, `headers`
    and `body` apply to `path`, and `other_paths` are requested in turn with a plain GET.

    `connections` is `fresh` for a new connection with each request, `kept` for kept-alive ones, or `both`. With `kept`
    and `both`, a request fails if its connection closes before the answer. The default, `browser`, sends such a request
    again.

    If an overloaded machine can explain the failures, the probe neither passes nor fails, and the run is inconclusive.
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
        raise FaultError(
            f"Before any fault was injected, {_told(client, before)}. {_likely_cause(ctx, ns, client, before)}"
        )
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

    def outcome(ok: bool, summary: Summary, remark: str = "") -> ProbeOutcome:
        details = {"requests": summary.requests, "failures": dict(summary.failures), **client.conditions}
        seconds = round(spans.total(summary.outages), 3)
        return ProbeOutcome(ok, _told(client, summary) + remark, seconds, max_outage, details=details)

    message = _told(client, found)
    if not is_acceptable(found):
        if is_acceptable(trusted):
            reason, _ = trusted.doubts.most_common(1)[0]
            raise BusyMachine(
                f"{message}, but a busy machine can explain that, so it is not held against the Service: {reason}. "
                f"{_WITH_LESS_LOAD}"
            )
        remark = f". {_likely_cause(ctx, ns, client, found)}" if undisturbed else _allowance(at_least, max_outage)

        def as_reported() -> ProbeOutcome | None:
            return outcome(False, client.reported, remark) if client.reported and client.reported.failed else None

        symptom = None if undisturbed else Symptom.LOST_REQUESTS
        was_watched_before = client.began < (ctx.run.clock.method_began or 0)  # a failure then was raised above
        outage = Outage(f"requests to {title} have failed", as_reported, was_watched_before)
        return replace(outcome(False, found, remark), symptom=symptom, outage=outage)
    lost = round(spans.total(found.blind) * rate)  # if all that was not seen had failed
    worst = replace(found, requests=found.requests + lost, outages=found.outages + found.blind)
    if found.blind and not is_acceptable(replace(worst, failures=found.failures + Counter(unseen=lost))):
        raise unseen(
            title,
            found.blind,
            client.end_reason or "the pod that sends the test requests was not running, or its log could not be read",
        )
    if (trust := client.trust(ctx.run.faults)).departures and (doubt := trust.doubt_of_a_pass(_stops(ctx, ns))):
        raise BusyMachine(
            f"{message}, but the delay of its endpoint updates tested nothing: {doubt}. {_WITH_LESS_LOAD}"
        )
    remark = ""
    if client.statuses:
        remark += f" (counting {listed(client.statuses, 3)} as a success, since it gave that before any fault too)"
    if found.uncounted:
        remark += f", leaving out {found.uncounted} that failed while pods were replaced to start or end a fault"
    if client.left_out:
        remark += f", leaving out {listed(client.left_out, 3)}, which failed even before any fault"
    return outcome(True, found, remark)


def _ended_before(ctx: Context, client: Client, moment: float) -> Summary:
    """Sum up the requests that were over by `moment`. A slow one that was sent before it may be cut after it."""
    slowest = client.summary(None, moment).slowest or 0
    return client.trusted_summary(moment - traffic.WINDOW_SECONDS - slowest, ctx.run.faults)


def _stops(ctx: Context, ns: str) -> dict[str, float]:
    """Return when a kubelet began to stop each pod, by the pod's uid and the runner's clock."""
    kills = [event for event in event_query(ns, reason="Killing").list(ctx.api) if event.get("firstTimestamp")]
    return {e["involvedObject"].get("uid"): objects.epoch(e["firstTimestamp"]) - ctx.api.clock_skew for e in kills}


def _told(client: Client, found: Summary) -> str:
    entry = client.entry_for(found)
    return (
        describe_outage(entry) if found.failed else f"{entry['name']} has answered all {found.requests} requests so far"
    )


def _allowance(at_least: float | None, max_outage: float | None) -> str:
    """Say what the probe would have accepted, where that is more than no failure at all."""
    demands = [] if at_least is None else [f"{at_least * 100:g}% of all requests to succeed"]
    demands += [] if max_outage is None else [f"failures to last at most {units.format_seconds(max_outage)} in all"]
    return f". The probe needs {', and '.join(demands)}" if demands else ""


def _likely_cause(ctx: Context, ns: str, client: Client, found: Summary) -> str:
    rules, (commonest, _) = client.rules, found.failures.most_common(1)[0]
    commonest, _, other_path = commonest.partition(" for ")
    if commonest in (traffic.TIMED_OUT, traffic.REFUSED):
        policies = []
        with tolerating(403):
            policies = [objects.title_of(item) for item in Query(NETWORK_POLICIES, ns).list(ctx.api)]
        if policies or commonest == traffic.TIMED_OUT:
            return (
                "A NetworkPolicy may block the pod that sends the test requests "
                f"({listed(policies, 3) or 'none was found, or none could be read'}): allow "
                "ingress from pods with the label "
                "app.kubernetes.io/managed-by=chaoskube-faults in any namespace. If the "
                "Service is just slow, raise the probe's `timeout`."
            )
        return (
            f"No Ready pod listens behind port {rules.port} of the Service. Check the Service's "
            "targetPort, or set the probe's `port`."
        )
    return {
        traffic.SERVER_ERROR: f"The Service answers {other_path or rules.path} with a server error. Fix that, or set "
        "the probe's `path` to one that works.",
        traffic.SLOW: "The Service is slower than the probe's `max_latency` even without a fault. Raise `max_latency`.",
        traffic.UNRESOLVED: "The name of this headless Service did not resolve. Check that the cluster's DNS "
        "works, and that the Service has a Ready pod.",
    }.get(
        commonest,
        f"The Service may not speak {rules.protocol}, or may demand a service mesh's client "
        "certificate. Set the probe's `protocol` to what it speaks, or to tcp.",
    )
