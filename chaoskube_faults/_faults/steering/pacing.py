"""Defines how a facilitator, or `inject`, sees each step of a run and may hold it up."""

import enum
import time
from collections.abc import Callable, Mapping

from .progress import RunSection

GLANCE_SECONDS = 0.1


class StepChoice(enum.Enum):
    GO = enum.auto()
    SKIP = enum.auto()
    REPEAT = enum.auto()


class Pacing:
    """This default lets a run take its course."""

    is_interactive = False  # it is asked before each step of the method, and a lifted fault does not end the run
    asks_after_last_step = False  # it is asked after the last step too, even if no check follows

    def announce(self, section: RunSection) -> None:
        """Hear that the run's next step is about to begin."""

    def choose(self, upcoming: str | None) -> StepChoice:
        """Choose what to do with the step that is named `upcoming`, which is None after the last step."""
        return StepChoice.GO

    def goes_on_after(self, failure: Mapping[str, object] | None) -> bool:
        """Return whether the method may go on although one of our actions has failed."""
        return False

    def pause(self, seconds: float, is_stopped: Callable[[], object]) -> None:
        """Wait out a step's pause, unless the run is stopped first."""
        deadline = time.monotonic() + seconds
        while not is_stopped() and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, GLANCE_SECONDS))
