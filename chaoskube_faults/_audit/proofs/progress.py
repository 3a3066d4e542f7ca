"""Says what a proof is doing, and about how long is left."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube import units

_BOOT_SECONDS = 14
_SECONDS_A_POD = {"rollout": 3.0, "node-drain": 2.0, "slow-volume": 2.0}
_USUAL_SECONDS_A_POD = 0.6
_WAITS = {"rollout": 15, "node-drain": 10, "slow-volume": 10, "long-grace": 10, "zone-outage": 50}
_USUAL_WAIT = 5
_TRUST_SECONDS = 30  # until this much has run, the usual times count more than this machine's
_LAST_PART = 0.15  # of its expected time, which a sandbox is taken to need still, however late it is


@dataclass(eq=False)
class Task:
    """One sandbox's work."""

    doing: str  # such as "Replaying"
    incident: str
    workloads: int
    pods: int
    share: float  # of the machine
    verdicts: int | None = None  # None while its sandbox starts
    began: float | None = None
    ended: float | None = None

    @property
    def usual_seconds(self) -> float:
        """How long it takes on two calm cores."""
        each = _SECONDS_A_POD.get(self.incident, _USUAL_SECONDS_A_POD)
        return _BOOT_SECONDS + _WAITS.get(self.incident, _USUAL_WAIT) + each * self.pods

    def seconds_until(self, now: float) -> float:
        return 0 if self.began is None else (self.ended or now) - self.began


class Progress:
    def __init__(
        self,
        tell: Callable[[str], None],
        show_status: Callable[[str], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`tell` gets lines that stay. `show_status` often gets the present state, and an empty text at the end."""
        self._tell = tell
        self._show_status = show_status
        self._clock = clock
        self._tasks: list[Task] = []

    def expect(self, tasks: Sequence[Task]) -> None:
        self._tasks += tasks

    def begin(self, task: Task) -> None:
        task.began = self._clock()
        self._tell(f"{self._number_of(task)} {task.doing} {task.incident} on {counted(task.workloads, 'workload')}")

    def end(self, task: Task, verdicts: Sequence[str]) -> None:
        task.ended = self._clock()
        tally = ", ".join(f"{count} {word}" for word, count in sorted(Counter(verdicts).items())) or "no verdict"
        seconds = units.format_seconds(round(task.seconds_until(task.ended)))
        self._tell(f"{self._number_of(task)} Finished {task.incident} in {seconds}: {tally}")

    def show(self) -> None:
        if running := [task for task in self._tasks if task.began is not None and task.ended is None]:
            self._show_status(f"{_about(self.seconds_left())} left. {'; '.join(map(_state_of, running))}")

    def hide(self) -> None:
        self._show_status("")

    def seconds_left(self) -> float:
        """Scale the usual times by how this machine has done so far."""
        now = self._clock()
        known = [task for task in self._tasks if task.ended or task.seconds_until(now) > task.usual_seconds]
        taken = _TRUST_SECONDS + sum(task.seconds_until(now) for task in known)
        slowness = taken / (_TRUST_SECONDS + sum(task.usual_seconds for task in known))
        left = {}
        for task in (task for task in self._tasks if not task.ended):
            expected = max(task.usual_seconds * slowness, task.seconds_until(now))
            left[task] = max(expected - task.seconds_until(now), _LAST_PART * expected)
        return max(sum(seconds * task.share for task, seconds in left.items()), *left.values(), 0)

    def _number_of(self, task: Task) -> str:
        begun = [one for one in self._tasks if one.began is not None]
        return f"[{sorted(begun, key=lambda one: one.began or 0).index(task) + 1}/{len(self._tasks)}]"


def _state_of(task: Task) -> str:
    if task.verdicts is None:
        return f"{task.incident}: starting a test cluster"
    return f"{task.incident}: {task.verdicts} of {counted(task.workloads, 'workload')} done"


def _about(seconds: float) -> str:
    return f"About {max(round(seconds / 10), 1) * 10} s" if seconds < 85 else f"About {round(seconds / 60)} min"
