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
from chaoskube_faults._kube.model.services import MARGIN_SECONDS

from ..audited import LAG
from ..shared_rules.changes import NEEDS_SLEEP, Change, patch, patch_pods
from ..shared_rules.prediction import Cause
from ..shared_rules.words import declared

ENOUGH_SECONDS = LAG + 1  # for kube-proxy to follow the endpoints on a calm node
_PAUSE = LAG + MARGIN_SECONDS
_LAST_SECONDS = 2
_BRIEF_REQUEST = 0.1  # a shorter one is seldom in flight


def publishes_not_ready_pods(workload: Workload) -> Cause | None:
    if not (service := next((route.service for route in workload.routes if route.service.publishes_not_ready), None)):
        return None
    reason = (
        f"Requests to {service.title} fail during a rollout of {workload.title}, because the Service also sends them "
        "to pods that are still starting or already stopping (its spec.publishNotReadyAddresses is true)."
    )
    if workload.has_numbered_pods or workload.others_under(service):
        advice = (
            f"Give the clients of {workload.title} a Service without publishNotReadyAddresses. Keep that field only on "
            "a headless Service through which its pods find each other."
        )
        return Cause(reason, advice=advice, fails_callers=True)
    summary = f"Set publishNotReadyAddresses: false on {service.title}."
    cost = "If the pods must find each other before they are Ready, they need a separate headless Service for that."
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
    if grace < ENOUGH_SECONDS:
        when = f"while {routes[0].service.title} is still sending it requests"
    else:
        when = f"before a request of {longest:g} s ({declared('longest-request')}) can finish"
    reason = (
        f"Requests fail whenever a pod of {workload.title} stops, because the pod is killed {when} "
        f"({workload.pod.field}.terminationGracePeriodSeconds is {grace})."
    )
    return Cause(reason, [_longer_grace(workload, max(pause, _pause_for(workload)))], fails_callers=True)


def no_pre_stop_pause(workload: Workload) -> Cause | None:
    if not (hasty := _serving_for_less_than(workload, ENOUGH_SECONDS)):
        return None
    container, route = next(iter(hasty.items()))
    sender = route.service.title if container is route.server else f"the container {route.server.name}"
    reason = (
        f"Requests fail whenever a pod of {workload.title} stops, because {sender} still sends them for a moment after "
        f"the container {container.name} is told to exit "
        f"({container.field}.lifecycle.preStop {_what_it_does(workload, container)})."
    )
    return replace(_with_a_pause(workload, list(hasty), reason), is_assumed=workload.facts.serves_after_sigterm is None)


def pause_shorter_than_requests(workload: Workload) -> Cause | None:
    longest = workload.facts.longest_request or 0
    if workload.facts.finishes_requests or longest < _BRIEF_REQUEST or _serving_for_less_than(workload, ENOUGH_SECONDS):
        return None
    if not (hasty := list(_serving_for_less_than(workload, ENOUGH_SECONDS + longest))):
        return None
    reason = (
        f"Slow requests are cut off whenever a pod of {workload.title} stops. One can still arrive {LAG} s after the "
        f"stop begins and take {longest:g} s ({declared('longest-request')}), but the container {hasty[0].name} is "
        f"told to exit before then ({hasty[0].field}.lifecycle.preStop {_what_it_does(workload, hasty[0])})."
    )
    return replace(_with_a_pause(workload, hasty, reason), is_assumed=workload.facts.finishes_requests is None)


def requests_cut_off(workload: Workload) -> Cause | None:
    facts = workload.facts
    is_brief = facts.longest_request is not None and facts.longest_request < _BRIEF_REQUEST
    if not workload.routes or facts.finishes_requests is not False or is_brief:
        return None
    reason = (
        f"Requests in flight are cut off whenever a pod of {workload.title} stops, because its program exits without "
        f"finishing them ({declared('finishes-requests')}). Clients with keep-alive connections send requests until "
        "that moment."
    )
    advice = (
        f"Change the program of {workload.title} to finish its open requests when it gets SIGTERM. A preStop sleep of "
        f"{_pause_for(workload)} s helps only clients that open a new connection for each request."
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
        return "sleeps in the background, which does not delay the stop"
    return f"waits only {hook.pause:g} s" if hook.pause else "ends at once"


def _pause_for(workload: Workload) -> int:
    facts = workload.facts
    return _PAUSE + (0 if facts.finishes_requests else math.ceil(facts.longest_request or 0))


def _with_a_pause(workload: Workload, containers: list[Container], reason: str) -> Cause:
    pause = _pause_for(workload)
    if scripted := [found for found in containers if "exec" in found.pre_stop and not _only_sleeps(found)]:
        advice = (
            f"Make the preStop hook of the container {scripted[0].name} in {workload.title} sleep for {pause} s before "
            "it does anything else, so that the pod serves until its Service has stopped sending it requests."
        )
        return Cause(reason, advice=advice, fails_callers=True)
    hooked: Json = {}
    cost = later = f"Each pod takes {pause} s longer to stop."
    for container in containers:
        handler: Json = {"sleep": {"seconds": pause}}
        if "exec" in container.pre_stop or not workload.has_feature(SLEEP_ACTION):
            handler = {"exec": {"command": ["sleep", str(pause)]}}
            cost = f"{later} {NEEDS_SLEEP}"
        lifecycle = {"preStop": dict.fromkeys(container.pre_stop) | handler}  # a hook may have only one handler
        hooked.setdefault(container.listed_in, []).append({"name": container.name, "lifecycle": lifecycle})
    summary = f"Add a preStop sleep of {pause} s to each container of {workload.title} that handles requests."
    changes = [patch_pods(workload, "pre-stop", hooked, summary, cost)]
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
    summary = f"Set terminationGracePeriodSeconds: {grace} on the pods of {workload.title}."
    cost = f"A pod may take up to {grace} s to stop, which can slow down rollouts and drains."
    return patch_pods(workload, "grace", {"terminationGracePeriodSeconds": grace}, summary, cost)
