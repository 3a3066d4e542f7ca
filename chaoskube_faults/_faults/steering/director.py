"""Whoever watches a run step by step, and may hold it up."""

import enum
import time
from collections.abc import Callable, Mapping

GLANCE_SECONDS = 0.1


class Cue(enum.Enum):
    GO = enum.auto()
    SKIP = enum.auto()
    REPEAT = enum.auto()


class Director:
    """This one lets a run take its course."""

    gives_cues = False  # it is asked before each step of the method, and a lifted fault does not end the run
    holds_the_end = False  # it is asked after the last step too, even if no check follows

    def announce(self, section: str) -> None:
        """The run's `step` is about to begin."""

    def cue(self, upcoming: str | None) -> Cue:
        """`upcoming` is None after the last step."""
        return Cue.GO

    def takes_over(self, failure: Mapping[str, object] | None) -> bool:
        """Whether the method may go on although one of our actions has failed."""
        return False

    def sit_out(self, seconds: float, is_stopped: Callable[[], object]) -> None:
        """A step's pause."""
        deadline = time.monotonic() + seconds
        while not is_stopped() and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, GLANCE_SECONDS))
