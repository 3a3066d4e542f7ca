"""Records what pods and controllers went through, from their status. Events are rate-limited, and a status is not.

A probe adds this to what it sees now, so that its answer does not depend on how long the probe before it took.
"""

import json
import time
from collections import deque
from collections.abc import Iterable

from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._kube import Json, objects, pulls
from chaoskube_faults._kube.pod_state import TERMINATING, State, state_of

_KEPT = 5000
_OF_INTEREST = (State.CREATING, State.PULL_FAILED, State.STOPPING)


class StatePeriod:
    """This is the time that one pod spent in one state. A pod that a finalizer holds counts as still stopping."""

    def __init__(self, pod: Json, state: State, began: float) -> None:
        self._pod = json.dumps(pod, separators=(",", ":"))  # a long run keeps thousands, and text is far smaller
        self.labels = objects.labels_of(pod)
        self.state = state
        self.began = began
        self.ended: float | None = None

    @property
    def pod(self) -> Json:
        """Return the pod as it was when the period began."""
        pod: Json = json.loads(self._pod)
        return pod

    @property
    def seconds(self) -> float:
        return (self.ended or time.time()) - self.began


class History:
    def __init__(self) -> None:
        self._open: dict[str, StatePeriod] = {}
        self._closed: deque[StatePeriod] = deque(maxlen=_KEPT)
        self._pull_errors: dict[str, str] = {}
        self.refused_creates: dict[str, tuple[float, str]] = {}  # by the controller's uid: when last, and why

    def notice_pod(self, pod: Json, gone: bool) -> None:
        uid, state = pod["metadata"]["uid"], None if gone else state_of(pod)
        state = State.STOPPING if state in TERMINATING else state
        if (stay := self._open.get(uid)) and stay.state != state:
            stay.ended = time.time()
            self._closed.append(self._open.pop(uid))
        if state and state in _OF_INTEREST and uid not in self._open:
            self._open[uid] = StatePeriod(pod, state, time.time())
        if gone:
            self._pull_errors.pop(uid, None)
        elif error := pulls.own_pull_error(pod):
            self._pull_errors[uid] = error

    def notice_controller(self, controller: Json) -> None:
        if (failure := objects.condition_of(controller, "ReplicaFailure")).get("reason") == "FailedCreate":
            self.refused_creates[controller["metadata"]["uid"]] = time.time(), failure.get("message", "")

    def ended_stays(self, state: State, selector: LabelSelector, after: float) -> list[StatePeriod]:
        return [stay for stay in _of(self._closed.copy(), state, selector) if (stay.ended or 0) > after]

    def stays(self, state: State, selector: LabelSelector, after: float) -> list[StatePeriod]:
        """Return the periods in that state that ended after `after`, and those that still go on."""
        return self.ended_stays(state, selector, after) + _of(self._open.copy().values(), state, selector)

    def pull_error_of(self, pod: Json) -> str | None:
        """Return the last pull error that the pod's status showed, before the back-off replaced it."""
        return self._pull_errors.get(pod["metadata"]["uid"])


def _of(stays: Iterable[StatePeriod], state: State, selector: LabelSelector) -> list[StatePeriod]:
    return [stay for stay in stays if stay.state == state and selector.matches(stay.labels)]
