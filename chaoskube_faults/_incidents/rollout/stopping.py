"""Why requests fail while a pod stops.

The kubelet runs each container's preStop hook and then sends it SIGTERM, each on its own. Only a sidecar, which is an
init container that keeps running, waits for the others. A hook is given up at the end of the grace period, and SIGKILL
comes then, or 2 s later if the hook used it all.
"""

import math
from dataclasses import replace

from chaoskube_faults._kube import Json
from chaoskube_faults._kube.model import Container, Workload
from chaoskube_faults._kube.model.features import SLEEP_ACTION
from chaoskube_faults._kube.model.hooks import Hook
from chaoskube_faults._kube.model.pods import DEFAULT_GRACE_SECONDS
from chaoskube_faults._kube.model.routes import Route
from chaoskube_faults.traffic._advice import MARGIN_SECONDS

from ..shared_rules.changes import Change, patch, patch_pods
from ..shared_rules.prediction import Cause
from .scenario import LAG

ENOUGH_SECONDS = LAG + 1  # for kube-proxy to follow the endpoints on a calm node
_PAUSE = LAG + MARGIN_SECONDS
_LAST_SECONDS = 2
_BRIEF_REQUEST = 0.1  # a shorter one is seldom in flight


def publishes_not_ready_pods(workload: Workload) -> Cause | None:
    if not (service := next((route.service for route in workload.routes if route.service.publishes_not_ready), None)):
        return None
    reason = (
        f"spec.publishNotReadyAddresses of {service.title} is true, so it sends requests to a pod from before that is "
        "Ready until it is gone."
    )
    if workload.has_numbered_pods or workload.others_under(service):
        advice = "Keep that field on a headless Service for peers, and give callers a Service without it."
        return Cause(reason, advice=advice, fails_callers=True)
    summary = f"Give {service.title} publishNotReadyAddresses: false."
    cost = "Pods that find each other through it before they are Ready need a headless Service for that."
    change = patch(service, "not-ready", {"spec": {"publishNotReadyAddresses": False}}, summary, cost)
    return Cause(reason, [change], fails_callers=True)


def short_grace_period(workload: Workload) -> Cause | None:
    if not (routes := lagging_routes(workload)):
        return None
    grace, longest = workload.pod.grace_seconds, workload.facts.longest_request or 0
    # On a kept connection, requests arrive until the server is told to stop.
    pauses = [hook_of(workload, found).pause for route in routes for found in route.containers]
    pause = max((seconds for seconds in pauses if seconds < grace and workload.facts.finishes_requests), default=0)
    if grace >= ENOUGH_SECONDS + longest and max(grace - pause, _LAST_SECONDS) >= longest:
        return None
    reason = f"{workload.pod.field}.terminationGracePeriodSeconds is {grace}, so a pod is killed "
    if grace < ENOUGH_SECONDS:
        reason += f"while {routes[0].service.title} still uses it."
    else:
        reason += f"before a request of {longest:g} s has ended."
    return Cause(reason, [_longer_grace(workload, max(pause, _pause_for(workload)))], fails_callers=True)


def no_pre_stop_pause(workload: Workload) -> Cause | None:
    if not (hasty := _serving_for_less_than(workload, ENOUGH_SECONDS)):
        return None
    container, route = next(iter(hasty.items()))
    reason = f"{container.field}.lifecycle.preStop {_what_it_does(workload, container)}, so "
    if container is route.server:
        reason += f"{route.service.title} sends requests to a pod that has been told to stop."
    else:
        reason += f"it is told to stop while {route.server.name} still passes it the requests of {route.service.title}."
    return replace(_with_a_pause(workload, list(hasty), reason), is_assumed=workload.facts.serves_after_sigterm is None)


def pause_shorter_than_requests(workload: Workload) -> Cause | None:
    longest = workload.facts.longest_request or 0
    if workload.facts.finishes_requests or longest < _BRIEF_REQUEST or _serving_for_less_than(workload, ENOUGH_SECONDS):
        return None
    if not (hasty := list(_serving_for_less_than(workload, ENOUGH_SECONDS + longest))):
        return None
    reason = (
        f"{hasty[0].field}.lifecycle.preStop {_what_it_does(workload, hasty[0])}, and a request that arrives "
        f"{LAG} s into the stop takes {longest:g} s."
    )
    return replace(_with_a_pause(workload, hasty, reason), is_assumed=workload.facts.finishes_requests is None)


def requests_cut_off(workload: Workload) -> Cause | None:
    facts = workload.facts
    is_brief = facts.longest_request is not None and facts.longest_request < _BRIEF_REQUEST
    if not workload.routes or facts.finishes_requests is not False or is_brief:
        return None
    reason = "The fact finishes-requests is false, so a stop cuts off the requests in flight on kept connections."
    advice = (
        "Have the program finish its requests on SIGTERM. A preStop pause of "
        f"{_pause_for(workload)} s saves only callers that open a connection for each request."
    )
    return Cause(reason, advice=advice, fails_callers=True)


def lagging_routes(workload: Workload) -> list[Route]:
    """Return the routes that may still be in use when a pod is told to stop."""
    return workload.routes if workload.update.old_pods_stay < ENOUGH_SECONDS else []


def hook_of(workload: Workload, container: Container) -> Hook:
    is_dropped = "sleep" in container.pre_stop and not workload.has_feature(SLEEP_ACTION)
    return Hook() if is_dropped else container.pre_stop_hook


def _serving_for_less_than(workload: Workload, seconds: float) -> dict[Container, Route]:
    """Return the containers on a request's way that are known to stop serving within that time."""

    def is_hasty(container: Container) -> bool:
        hook = hook_of(workload, container)
        return hook.is_pause_known and hook.pause + (workload.facts.serves_after_sigterm or 0) < seconds

    found: dict[Container, Route] = {}
    for route in lagging_routes(workload):
        waits_for_others = any(not container.is_sidecar for container in route.containers)
        for container in filter(is_hasty, route.containers):
            if not (container.is_sidecar and waits_for_others) or hook_of(workload, container).signal:
                found.setdefault(container, route)
    return found


def _what_it_does(workload: Workload, container: Container) -> str:
    hook = hook_of(workload, container)
    if not container.pre_stop:
        return "is not set"
    if hook != container.pre_stop_hook:
        return "has the sleep action, which Kubernetes runs only from 1.30"
    if "tcpSocket" in container.pre_stop:
        return "has a tcpSocket handler, which the kubelet does not run"
    if hook.signal:
        return f"runs `{hook.signal}` " + (f"after only {hook.pause:g} s" if hook.pause else "before any sleep")
    if hook.sleeps_in_background:
        return "sleeps in the background"
    return f"waits only {hook.pause:g} s" if hook.pause else "ends at once"


def _pause_for(workload: Workload) -> int:
    facts = workload.facts
    return _PAUSE + (0 if facts.finishes_requests else math.ceil(facts.longest_request or 0))


def _with_a_pause(workload: Workload, containers: list[Container], reason: str) -> Cause:
    pause = _pause_for(workload)
    if scripted := [found for found in containers if "exec" in found.pre_stop and not _only_sleeps(found)]:
        advice = f"Have the hook of {scripted[0].name} sleep for {pause} s before it does anything else."
        return Cause(reason, advice=advice, fails_callers=True)
    hooked: Json = {}
    cost = f"Each pod stops {pause} s later."
    for container in containers:
        handler: Json = {"sleep": {"seconds": pause}}
        if "exec" in container.pre_stop or not workload.has_feature(SLEEP_ACTION):
            handler = {"exec": {"command": ["sleep", str(pause)]}}
            cost = f"Each pod stops {pause} s later. The image must have the program sleep."
        lifecycle = {"preStop": dict.fromkeys(container.pre_stop) | handler}  # a hook may have only one handler
        hooked.setdefault(container.listed_in, []).append({"name": container.name, "lifecycle": lifecycle})
    changes = [patch_pods(workload, "pre-stop", hooked, f"Add a preStop pause of {pause} s.", cost)]
    if workload.pod.grace_seconds <= pause + _time_to_finish(workload):
        changes.append(_longer_grace(workload, pause))
    return Cause(reason, changes, fails_callers=True)


def _only_sleeps(container: Container) -> bool:
    """Tell whether its hook's command can be replaced with nothing lost."""
    words = " ".join(container.pre_stop["exec"].get("command", ())).split()
    return all(word.rpartition("/")[2] in ("sh", "bash", "-c", "sleep", "&") or word.isdecimal() for word in words)


def _time_to_finish(workload: Workload) -> float:
    return (workload.facts.serves_after_sigterm or 0) + (workload.facts.longest_request or 0)


def _longer_grace(workload: Workload, pause: float) -> Change:
    grace = max(DEFAULT_GRACE_SECONDS, math.ceil(pause + _time_to_finish(workload)) + _PAUSE)
    summary, cost = f"Set terminationGracePeriodSeconds: {grace}.", f"A pod may take {grace} s to stop."
    return patch_pods(workload, "grace", {"terminationGracePeriodSeconds": grace}, summary, cost)
