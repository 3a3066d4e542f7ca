"""Stands in for an installed webhook that is out of order."""

from dataclasses import dataclass
from typing import Literal

from ..admission import Admit, Answer, Behaviour, Call, Desk, Fail
from ..kube import Json
from ..redirection import Redirection
from ..view import Query

Outage = Literal["down", "error", "hang", "expired-certificate"]
_LONGER_THAN_ANY_TIMEOUT = 35


@dataclass(frozen=True, kw_only=True)
class OutOfOrder(Behaviour):
    """Where the API server cannot even connect, a webhook in front of the broken one calls us, only to be counted."""

    outcome: Outage
    redirection: Redirection | None = None

    async def answer(self, call: Call, desk: Desk) -> Answer:
        if desk.in_force:
            desk.count(call)
        if desk.in_force and self.outcome == "hang":
            await desk.pause(_LONGER_THAN_ANY_TIMEOUT)
        return Fail("injected by chaoskube-faults") if desk.in_force and self.outcome == "error" else Admit()

    def relies_on(self) -> Query | None:
        return self.redirection.query if self.redirection else None

    def disturbance(self, found: list[Json], desk: Desk) -> str | None:
        return self.redirection.disturbance(found, desk.memory) if self.redirection else None
