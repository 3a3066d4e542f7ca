"""The one model of where a pod is in its life. Every probe, observer and report reads pods through it."""

from enum import StrEnum
from typing import NamedTuple

from chaoskube_shared import objects
from chaoskube_shared.kube import Json

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable")
_BEING_MADE = ("ContainerCreating", "PodInitializing")


class State(StrEnum):
    SCHEDULING_GATED = "SchedulingGated"
    UNSCHEDULED = "Pending"
    CREATING = "ContainerCreating"  # its next container waits for the sandbox, a volume or its image
    PULL_FAILED = "ImagePullBackOff"
    INITIALIZING = "Init"  # an init container runs, or a sidecar has yet to pass its startup probe
    FAILING = "Error"  # a container has its image, and cannot start or keeps exiting
    NOT_READY = "NotReady"
    READINESS_GATED = "ReadinessGated"
    READY = "Ready"
    STOPPING = "Terminating"
    HELD = "Finalizing"  # it has stopped, and a finalizer keeps it
    FINISHED = "Finished"


WITHOUT_NODE = (State.SCHEDULING_GATED, State.UNSCHEDULED)
WITHOUT_IMAGE = (*WITHOUT_NODE, State.CREATING, State.PULL_FAILED)
TERMINATING = (State.STOPPING, State.HELD)


class _Start(NamedTuple):
    state: State
    since: str | None = None  # when the container before the awaited one was done with


def state_of(pod: Json) -> State:
    if objects.is_terminating(pod):
        return State.HELD if objects.is_finished(pod) else State.STOPPING
    if objects.is_finished(pod):
        return State.FINISHED
    if objects.is_true(pod, "Ready"):
        return State.READY
    if not pod["spec"].get("nodeName"):
        gated = objects.condition_of(pod, "PodScheduled").get("reason") == "SchedulingGated"
        return State.SCHEDULING_GATED if gated else State.UNSCHEDULED
    return _start_of(pod).state


def has_started(pod: Json) -> bool:
    """Its containers have their images and were started, however they fared then."""
    return state_of(pod) not in (*WITHOUT_IMAGE, State.INITIALIZING, *TERMINATING)


def waiting_since(pod: Json) -> float:
    """When it began to wait for the container that it lacks. The time that init containers ran is not part of that."""
    stamp = _start_of(pod).since or objects.condition_of(pod, "PodScheduled").get("lastTransitionTime")
    return objects.epoch(stamp) if stamp else objects.created_at(pod)


def failed_pulls(pod: Json) -> list[Json]:
    return [state for state in objects.waiting_states(pod) if state.get("reason") in _PULL_FAILURES]


def _start_of(pod: Json) -> _Start:
    """Init containers start in turn, and all others then together."""
    status, since = pod.get("status", {}), None
    sidecars = {
        found["name"] for found in pod["spec"].get("initContainers", ()) if found.get("restartPolicy") == "Always"
    }
    for container in status.get("initContainerStatuses", ()):
        state = container.get("state", {})
        if container["name"] in sidecars and "running" in state and container.get("started"):
            since = state["running"].get("startedAt")
        elif container["name"] not in sidecars and state.get("terminated", {}).get("exitCode") == 0:
            since = state["terminated"].get("finishedAt")
        else:
            return _Start(_trouble_of(container) or State.INITIALIZING, since)
    containers = status.get("containerStatuses", ())
    troubles = set(map(_trouble_of, containers)) if containers else {State.CREATING}
    for state in (State.PULL_FAILED, State.CREATING, State.FAILING):
        if state in troubles:
            return _Start(state, since)
    return _Start(State.READINESS_GATED if objects.is_true(pod, "ContainersReady") else State.NOT_READY, since)


def _trouble_of(container: Json) -> State | None:
    state = container.get("state", {})
    if "running" in state:
        return None
    if "terminated" in state:
        return State.FAILING
    reason = state.get("waiting", {}).get("reason", _BEING_MADE[0])
    if reason in _PULL_FAILURES:
        return State.PULL_FAILED
    return State.CREATING if reason in _BEING_MADE else State.FAILING
