"""Stands in for an installed webhook that is out of order."""

from dataclasses import dataclass
from typing import Literal

from chaoskube_shared.lines import EndReason

from ..admission import AdmissionState, Admit, Answer, Behaviour, Call, Fail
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

    async def answer(self, call: Call, state: AdmissionState) -> Answer:
        if state.in_force:
            state.count(call)
        if state.in_force and self.outcome == "hang":
            await state.pause(_LONGER_THAN_ANY_TIMEOUT)
        return Fail("injected by chaoskube-faults") if state.in_force and self.outcome == "error" else Admit()

    def relies_on(self) -> Query | None:
        return self.redirection.query if self.redirection else None

    def disturbance(self, found: list[Json], state: AdmissionState) -> EndReason | None:
        return self.redirection.disturbance(found, state.memory) if self.redirection else None
