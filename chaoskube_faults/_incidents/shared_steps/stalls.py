"""Waits for a rollout or a drain, and tells from the cluster's own words when it cannot go on."""

import re
import time
from collections.abc import Callable
from typing import NamedTuple

from chaoskube_faults._kube import Json, Query, kube, objects

from .machine import stretched
from .replay import Deviated, Inconclusive, Replay, tag_of

_STILL_SECONDS = 3  # for the controllers to act on the last pod that started or stopped
_LONGEST_WAIT = 240
_MAKE_ROOM = (
    "Let an old pod go first, with maxUnavailable: 1, or give the workload's new pods a node that they may run on."
)
_RAISE_THE_QUOTA = "Raise the quota by what one more pod needs, or let an old pod go first, with maxUnavailable: 1."
_FIND_OUT_WHY = "Find out from the new pod's log why it does not get Ready while the old ones run."
_OWN_VOLUMES = "Give each pod a volume of its own, or use storage that several nodes can mount."


class Stall(NamedTuple):
    cause: str = ""  # empty if no pod is missing
    advice: str | None = None
    name: str | None = None


def await_rollout(replay: Replay, is_over: Callable[[], object]) -> None:
    """Wait until the condition is true, or note in the replay why its rollout cannot finish."""
    if stall := await_or_stall(replay, is_over, needs_a_cause=True):
        replay.stall = Deviated(
            f"The workload's rollout cannot finish. {stall.cause}", advice=stall.advice, name=stall.name
        )


def await_or_stall(replay: Replay, is_over: Callable[[], object], *, needs_a_cause: bool = False) -> Stall | None:
    """Wait until the condition is true, or return what is in the way once no pod around the workload moves any more."""
    still_since, was_nudged = time.monotonic(), False
    stall: Stall | None = None

    def has_ended() -> bool:
        nonlocal still_since, was_nudged, stall
        if is_over():
            stall = None
            return True
        stalls = [_stall_of(one) for one in replay.neighbours]
        stall = None if None in stalls else max(filter(None, stalls), key=lambda found: bool(found.cause))
        if not stall or (needs_a_cause and not stall.cause):
            still_since, was_nudged = time.monotonic(), False
        elif time.monotonic() - still_since > _STILL_SECONDS:
            if was_nudged:
                return True
            _nudge(replay)
            still_since, was_nudged = time.monotonic(), True
        return False

    if not replay.until(has_ended, limit := stretched(_LONGEST_WAIT)):
        raise Inconclusive(
            f"The workload's pods were still being replaced after {limit:.0f} s. {replay.latest_warning}"
        )
    return stall


def _stall_of(replay: Replay) -> Stall | None:
    """Return what the workload waits for, or None while a pod of it is starting or stopping."""
    now = replay.look()
    if any(map(objects.is_terminating, now.pods)):
        return None
    waiting = [_stall_of_pod(pod, now.warnings, replay) for pod in now.pods if not objects.is_ready(pod)]
    if waiting:
        return None if None in waiting else waiting[0]
    refusals = [event for event in now.warnings if event["reason"] == "FailedCreate"]
    if refusals and not (now.is_whole and now.workload.is_rolled_out):
        message = refusals[-1]["message"].removeprefix("(combined from similar events): ")
        if "exceeded quota" not in message:
            return Stall(f"The API server refuses the workload's new pod: {message}")
        message = re.sub(rf"-{tag_of(replay.workload)}|requests\.[\w.-]+/", "", message)  # the twin's own names
        counting = (
            "The limit shown is what the other workloads leave of the ResourceQuota. CPU is in millicores, "
            "so 8k means 8 CPUs."
        )
        return Stall(f"The API server refuses the workload's new pod: {message}. {counting}", _RAISE_THE_QUOTA)
    return Stall() if len(now.pods) >= now.workload.replicas else None


def _stall_of_pod(pod: Json, warnings: list[Json], replay: Replay) -> Stall | None:
    title, scheduled = objects.title_of(pod), objects.condition_of(pod, "PodScheduled")
    message = scheduled.get("message", "").partition(" preemption:")[0].partition(" no new claims")[0]
    if scheduled.get("reason") == "Unschedulable" and "unbound" not in message and "waiting for" not in message:
        return Stall(f"The scheduler has no node for {title}: {message}", _MAKE_ROOM)
    running = [other for one in replay.neighbours for other in one.look().pods if objects.is_ready(other)]
    for event in (event for event in warnings if event["involvedObject"]["uid"] == pod["metadata"]["uid"]):
        holders = event["message"].partition("already used by pod(s) ")[2].replace(",", " ").split()
        if any(objects.name_of(other) in holders for other in running):
            return Stall(f"{title} waits for a volume that a running pod keeps: {event['message']}", _OWN_VOLUMES)
    if not replay.runs_only_stand_ins and time.time() - replay.batch.life_of(pod).running_since > replay.patience:
        cause = f"{title} has run for {replay.patience:.0f} s, and is not Ready. {replay.latest_warning}"
        return Stall(cause, _FIND_OUT_WHY, "never-ready")
    return None


def _nudge(replay: Replay) -> None:
    """Have the controllers that were refused a pod try again now, since they back off for longer than we wait."""
    api, now = replay.batch.ctx.api, replay.look()
    refused = {event["involvedObject"]["uid"] for event in now.warnings if event["reason"] == "FailedCreate"}
    for resource in {kube.REPLICA_SETS, now.workload.resource} if refused else ():
        for item in Query(resource, now.workload.ns).list(api):
            if item["metadata"]["uid"] in refused:
                touched = {"metadata": {"annotations": {"chaoskube-faults/retried-at": str(time.time())}}}
                api.patch(resource.at(now.workload.ns, objects.name_of(item)), touched)
