"""When each pod of a sandbox started and stopped, as far as a replay saw it."""

import math
import time
from dataclasses import dataclass

from chaoskube_faults._kube import Json, objects

_SIGKILL = 137
_ROUNDING_SECONDS = 2  # a container's times are whole seconds


@dataclass
class Life:
    pod: Json  # as it was last seen
    created: float
    running_since: float = math.inf
    stopping_since: float = math.inf
    ended: float = math.inf
    # These are known only of a pod whose port is watched.
    last_refusal: float = 0  # before its first answer
    first_answer: float = math.inf
    last_answer: float = 0

    def note(self, pod: Json, *, is_gone: bool) -> None:
        now, self.pod = time.time(), pod
        if pod["status"].get("phase") == "Running":
            self.running_since = min(self.running_since, now)
        if objects.is_terminating(pod):
            self.stopping_since = min(self.stopping_since, now)
        if is_gone or objects.is_finished(pod):
            self.ended = min(self.ended, now)

    @property
    def has_stopped(self) -> bool:
        return max(self.stopping_since, self.ended) < math.inf

    @property
    def killed_after_its_grace(self) -> list[str]:
        """The containers whose stop lasted the whole grace period, and ended in SIGKILL."""
        deadline = self.stopping_since + self.pod["spec"]["terminationGracePeriodSeconds"] - _ROUNDING_SECONDS
        return [
            status["name"]
            for status in objects.container_statuses(self.pod)
            if (end := status["state"].get("terminated", {})).get("exitCode") == _SIGKILL
            and end.get("finishedAt")
            and objects.epoch(end["finishedAt"]) >= deadline
        ]
