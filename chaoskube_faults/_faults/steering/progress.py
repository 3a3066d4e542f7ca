"""Tracks how far a run has got. The live view shows it, and the heartbeat tells it to other terminals."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from .steering_log import SteeringLog

# In the order that a run passes through them. "before" and "after" are the two checks of the hypothesis.
type RunSection = Literal["set-up", "before", "method", "after", "rollback"]


class Progress:
    def __init__(self, steering_log: SteeringLog) -> None:
        self._steering_log = steering_log
        self._next_act = ""
        self.title = ""
        self.namespaces: list[str] = []
        self.section: RunSection = "before"
        self.act = ""
        self.step = ""  # the latest that has begun
        self.is_waiting = False  # for the facilitator to choose the next step
        self.is_repeating = False  # the present step has been played before

    def describe(self, title: str, namespaces: list[str]) -> None:
        self.title, self.namespaces = title, namespaces

    def enter(self, section: RunSection) -> None:
        self.section = section

    def begin_step(self, name: str) -> None:
        self.step = name

    def repeat_step(self, is_repeating: bool) -> None:
        self.is_repeating = is_repeating

    def queue_act(self, name: str) -> None:
        """Have an act begin with the next step that is played, even if its own step is skipped."""
        self._next_act = name

    def begin_act(self, name: str | None) -> None:
        """Begin the act that a step names, or else the one that is queued, if there is either."""
        act, self._next_act = str(name or self._next_act), ""
        if act and self.section == "method" and not self.is_repeating:
            self.act = self._steering_log.add("act", act)["text"]

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self.is_waiting = True
        try:
            yield
        finally:
            self.is_waiting = False
