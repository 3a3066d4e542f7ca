"""A proof's progress, on stderr. A terminal has one line that changes in place, and a log gets a line now and then."""

import time
from collections.abc import Callable

from rich.control import Control
from rich.segment import ControlType

from .terminal import errors, say

_SECONDS_BETWEEN_LINES = 30
_FIRST_LINE_AFTER = 5  # by then, the sandboxes that run together have all begun
_CLEAR_LINE = Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2))


class Status:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._shown = ""
        self._next_line_at: float | None = None

    def tell(self, text: str) -> None:
        if errors.is_interactive:
            errors.control(_CLEAR_LINE)
            self._shown = ""
        say(text, "dim", errors)

    def show(self, text: str) -> None:
        """Show what is going on, or with an empty text that nothing is."""
        if errors.is_interactive:
            self._show_in_place(text)
        elif not text:
            self._next_line_at = None
        elif self._next_line_at is None:
            self._next_line_at = self._clock() + _FIRST_LINE_AFTER
        elif self._clock() >= self._next_line_at:
            self._next_line_at = self._clock() + _SECONDS_BETWEEN_LINES
            say(f"      {text}", "dim", errors)

    def _show_in_place(self, text: str) -> None:
        if text != self._shown:
            self._shown = text
            errors.control(_CLEAR_LINE)
            fitting = text if len(text) < errors.width else f"{text[: errors.width - 4]}..."
            errors.out(fitting, end="", highlight=False)
            errors.control(Control(ControlType.CARRIAGE_RETURN))  # so that an error starts at the margin


_STATUS = Status()
tell, show_status = _STATUS.tell, _STATUS.show
