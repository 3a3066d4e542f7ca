"""Keeps the moments of a run from which probes count, by the runner's clock."""

import threading
import time


class RunClock:
    def __init__(self) -> None:
        self.started = time.time()
        self.method_began: float | None = None
        self.thread = threading.current_thread()  # the one that runs the method
        self._acted_at: float | None = None  # when the latest action ended, plus each pause since

    @property
    def in_method_thread(self) -> bool:
        """Return false for an activity in the background, and for a hypothesis that is checked continuously."""
        return threading.current_thread() is self.thread

    def move_to_this_thread(self) -> None:
        self.thread = threading.current_thread()

    def begin_method(self) -> None:
        self.method_began = time.time()

    def return_to_before_method(self) -> None:
        """Have probes take their baseline again, for a replay that plays several methods in one run."""
        self.method_began = None

    def end_action(self) -> None:
        self._acted_at = time.time()

    def forget_action(self) -> None:
        self._acted_at = None

    def allow_for_pause(self, seconds: float) -> None:
        """Keep a pause that the user chose from using up the next probe's limit."""
        if self._acted_at:
            self._acted_at += seconds

    def counts_from(self) -> float:
        """Return when a probe's limit begins: when the action before it ended, however long other probes waited."""
        return self._acted_at if self._acted_at and self.in_method_thread else time.time()
