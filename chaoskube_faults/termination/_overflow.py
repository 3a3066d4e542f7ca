"""Works out what becomes of a grace period that Kubernetes multiplies into nanoseconds in a signed 64-bit integer."""

from chaoskube_faults._kube import Json, objects, units

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
_NANOSECONDS = 10**9
_KUBELET_ADDS = 120  # its runtime request timeout
_YEAR = 365.25 * 24 * 3600


def wrapped(seconds: int) -> float:
    return ((seconds * _NANOSECONDS - INT64_MIN) % 2**64 + INT64_MIN) / _NANOSECONDS


def overflows(seconds: int) -> bool:
    return (seconds + _KUBELET_ADDS) * _NANOSECONDS > INT64_MAX


def fails_to_kill(seconds: int) -> bool:
    """Return whether the kubelet's call to the runtime would have a deadline in the past."""
    return seconds > 0 and wrapped(seconds + _KUBELET_ADDS) <= 0


def longest_stop(seconds: int) -> float:
    """Return how long a container that ignores SIGTERM would keep its pod in Terminating."""
    if seconds < 0:
        return 1
    return 0 if fails_to_kill(seconds) else max(wrapped(seconds), 0)


def explain(seconds: int) -> str:
    if seconds < 0:
        return f"The API server stores a grace period of {seconds} as 1, so a container has one second to stop."
    if seconds == 0:
        return (
            "With a grace period of 0, every delete is a forced one: the pod is removed before its containers have "
            "stopped."
        )
    if seconds * _NANOSECONDS <= INT64_MAX:
        fate = "does not wrap"
        if overflows(seconds):
            fate += ", but overflows once the kubelet adds its 2 minutes"
    else:
        fate = f"wraps to {'+' if wrapped(seconds) >= 0 else '-'}{_span(abs(wrapped(seconds)))}"
    if fails_to_kill(seconds):
        expectation = "FailedKillPod, then a kill that skips the graceful shutdown"
    elif wrapped(seconds) <= 0:
        expectation = "a kill at once, with no event"
    else:
        expectation = f"Terminating until the containers exit, for up to {_span(wrapped(seconds))}"
    return (
        f"Kubernetes converts a grace period to 64-bit nanoseconds, where {seconds} {fate}. Expect {expectation} when "
        "such a pod is deleted."
    )


def stop_began(pod: Json) -> float:
    """Return when the pod's stop began. Its `deletionTimestamp` is when that should end, with the same wrap."""
    metadata = pod["metadata"]
    return objects.epoch(metadata["deletionTimestamp"]) - wrapped(metadata.get("deletionGracePeriodSeconds", 0))


def _span(seconds: float) -> str:
    return f"{seconds / _YEAR:.0f} years" if seconds >= 2 * _YEAR else units.format_seconds(seconds)
