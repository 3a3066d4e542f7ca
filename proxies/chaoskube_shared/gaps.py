"""Tracks the time for which a watch was broken, and whether its reader was blind meanwhile.

A resumed watch first replays what it missed. If that is nothing, then nothing happened, and the gap did no harm.
"""

import time
from dataclasses import dataclass

from .errors import ApiError
from .spans import Span

_LONGEST_HARMLESS = 5
_REPLAY_SECONDS = 1  # nothing marks a replay's end, so any change that comes this soon counts as part of it


@dataclass
class Gap:
    began: float
    error: ApiError
    failures: int = 0
    ended: float | None = None
    missed_changes: bool = False

    def fail(self, error: ApiError) -> None:
        self.error, self.ended = error, None
        self.failures += 1
        self.missed_changes |= not error.trouble  # it cannot resume, and a list does not show what came and went

    def close(self) -> None:
        self.ended = self.ended or time.time()

    def hear_change(self) -> None:
        self.missed_changes |= self._may_replay

    @property
    def span(self) -> Span:
        return Span(self.began, self.ended or time.time())

    @property
    def is_open(self) -> bool:
        return self.ended is None

    @property
    def is_blind(self) -> bool:
        """Return whether a change may have been missed. That is assumed until the gap is shown to be harmless."""
        return self.missed_changes or self._is_long or self._may_replay

    @property
    def is_undecided(self) -> bool:
        return self._may_replay and not (self.missed_changes or self._is_long)

    @property
    def _is_long(self) -> bool:
        return (self.ended or time.time()) - self.began > _LONGEST_HARMLESS

    @property
    def _may_replay(self) -> bool:
        return self.ended is None or time.time() - self.ended < _REPLAY_SECONDS
