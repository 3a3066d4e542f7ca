"""Holds the faults that make a Service slow or gone for its callers, while its pods keep running."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.plan import Measure, Plan, delay_strength, reservation
from chaoskube_faults._faults.mechanisms.admission import rule
from chaoskube_faults._faults.mechanisms.detour import TO_DETOUR, Detour, note_on_replacement, notes_on_policies
from chaoskube_faults._faults.records.installation import Installation
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.selectors import EVERYTHING, LabelSelector
from chaoskube_faults._inputs.values import Duration, Namespace, Several, Text
from chaoskube_faults._kube import Json, kube, objects, units
from chaoskube_faults._kube.model import Service
from chaoskube_faults._kube.permissions import needs
from chaoskube_shared.behaviours.service import ServiceDetour
from chaoskube_shared.undo import NotYet, ResyncEndpoints

from ._target import find_service

TO_WRITE_SLICES = needs("target", "list watch patch", kube.ENDPOINT_SLICES)
_GRANTS = TO_WRITE_SLICES | needs("target", "list watch", kube.SERVICES, kube.PODS)
_ROUTE_SECONDS = 30
_SPEC = ("clusterIP", "ports", "selector", "publishNotReadyAddresses", "sessionAffinity")
_OPEN_CONNECTIONS = (
    "Connections that are open already go straight to the Service's pods, and escape the fault. To reach a caller "
    "that keeps a "
    "pool of them, name its workload in `reconnect`."
)
_EFFECTS = {"refuse": "refuses connections", "hang": "never answers", "reset": "resets connections"}


def _outcome(value: object) -> str:
    if (typed := str(value).strip().lower()) in _EFFECTS or re.fullmatch("[45][0-9][0-9]", typed):
        return typed
    raise ValueError(f"give {', '.join(_EFFECTS)}, or an HTTP status from 400 to 599")


@fault(TO_DETOUR | _GRANTS)
def delay_service(
    ctx: Context,
    ns: Namespace,
    service: Text,
    delay: Annotated[Duration, Field(le=600)],
    duration: Duration = 600,
    reconnect: Several[Text] = (),
) -> Plan:
    """Make all that a Service sends to its callers arrive `delay` late, over HTTP or any other protocol on TCP.

    The result's `hits` counts the answers that were delayed. Connections that are open already escape the fault.
    `reconnect` names callers, such as deployment/web, whose pods are replaced first, within their PodDisruptionBudgets,
    so that they connect anew.
    """
    found = find_service(ctx, ns, service)
    rules = ServiceDetour(ns=ns, service=objects.name_of(found), spec=_spec_of(found), delay=delay)
    effect = f"answers {units.format_seconds(delay)} late"
    return _plan(ctx, found, rules, effect, duration, list(reconnect), delay_strength(delay))


@fault(TO_DETOUR | _GRANTS)
def fail_service(
    ctx: Context,
    ns: Namespace,
    service: Text,
    outcome: Annotated[str, BeforeValidator(_outcome)] = "refuse",
    duration: Duration = 600,
    reconnect: Several[Text] = (),
) -> Plan:
    """Make calls to a Service fail. `outcome` is `refuse`, `hang`, `reset`, or an HTTP status such as 503.

    The result's `hits` counts the connections or requests that failed. Connections that are open already escape the
    fault. `reconnect` names callers, such as deployment/web, whose pods are replaced first, within their
    PodDisruptionBudgets, so that they connect anew.
    """
    found = find_service(ctx, ns, service)
    rules = ServiceDetour(ns=ns, service=objects.name_of(found), spec=_spec_of(found), outcome=outcome)
    effect = _EFFECTS.get(outcome, f"answers with HTTP {outcome}")
    return _plan(ctx, found, rules, effect, duration, list(reconnect), lambda _: [])


def why_no_proxy_fits(service: Service) -> str | None:
    """Return why no proxy can stand between the Service and its pods."""
    if service.spec.get("type") == "ExternalName" or not service.spec.get("selector"):
        return "selects no pods, so it may lead out of the cluster"
    if service.is_headless:
        return "is headless, so its callers connect straight to its pods"
    if len(service.tcp_ports) < len(service.port_numbers):
        return "has a port that is not TCP, which the fault's proxy would cut off"
    if len(service.spec.get("ipFamilies", ())) > 1:
        return "is dual-stack, and the fault's proxy takes only one address family"
    for policy in ("internalTrafficPolicy", "externalTrafficPolicy"):
        if service.spec.get(policy) == "Local":
            return f"has {policy}: Local, so nodes without the fault's proxy would drop its traffic"
    return None


def _spec_of(service: Json) -> Json:
    return {key: service["spec"][key] for key in _SPEC if key in service["spec"]}


class _ServiceProxy(Detour):
    rules: ServiceDetour

    def divert(self, installation: Installation) -> None:
        ns, name = self.rules.ns, self.rules.service
        try:
            ResyncEndpoints(ns=ns, service=name).take(installation.api)
        except NotYet as error:
            raise FaultError(f"The EndpointSlice controller did not answer: {error}.") from error
        proxies = installation.proxies
        if not installation.wait(lambda: any(proxy.totals.routed for proxy in proxies.all()), _ROUTE_SECONDS):
            raise FaultError(
                f"No connection to service/{name} in {ns} reached the proxy within {_ROUTE_SECONDS} s. Check that the "
                "Service has a Ready pod, and that no NetworkPolicy keeps connections from the proxy's pod."
            )


def _plan(
    ctx: Context,
    service: Json,
    rules: ServiceDetour,
    effect: str,
    duration: float,
    reconnect: list[str],
    strength: Measure,
) -> Plan:
    ns, title = rules.ns, objects.title_of(service)
    if problem := why_no_proxy_fits(Service(service)):
        raise Refused(
            f"{title} in {ns} {problem}. So this fault cannot act on it. To make one caller's lookups of its name fail "
            "instead, use fail_dns."
        )
    callers = list({(one := ctx.workload(ns, name, with_budgets=True)).title: one for name in reconnect}.values())
    resync = ResyncEndpoints(ns=ns, service=rules.service)
    proxy = _ServiceProxy(
        "service", ctx.new_location(), rules, ns, grants=_GRANTS, then_undo=[resync], replacing=callers
    )
    writes, slices = [rule(kube.ENDPOINT_SLICES, "CREATE", "UPDATE")], LabelSelector.parse(resync.selector)
    proxy.add_webhook("detour", writes, guards.namespace_selector(ctx, ns), slices)
    notes = [note_on_replacement(caller, "first, so that they connect anew") for caller in callers]
    return Plan(
        mechanism=proxy,
        summary=f"{title} in {ns} {effect}",
        duration=duration,
        targets=[title],
        objections=list(guards.of_namespace(ctx, ns, LabelSelector.parse(service["spec"]["selector"]))),
        notes=[*(notes or [_OPEN_CONNECTIONS]), *notes_on_policies(ctx, ns)],
        exclusive=reservation("endpoints", ns, EVERYTHING, service=[rules.service]),
        strength=strength,
        needs_calls=True,
        if_no_hits="No client opened a new connection to the Service while the fault lasted. Send requests to its "
        "callers, and name those that keep "
        "their connections in `reconnect`.",
    )
