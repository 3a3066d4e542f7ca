"""Acts as a webhook of our own that answers late, never, with an error or with a denial."""

from dataclasses import dataclass
from typing import Literal

from ..admission import AdmissionState, Admit, Answer, Behaviour, Call, Deny, Fail

Outcome = Literal["allow", "hang", "error", "deny", "expired-certificate"]
_LONGEST_TIMEOUT = 30
_INJECTED = "injected by chaoskube-faults"


@dataclass(frozen=True, kw_only=True)
class Latency(Behaviour):
    outcome: Outcome = "allow"

    async def answer(self, call: Call, state: AdmissionState) -> Answer:
        if not self.chooses(state):
            return Admit()
        if self.outcome == "hang":
            state.count(call)
            await state.pause(_LONGEST_TIMEOUT + 5)
        else:
            await self.hold_up(call, state)
        if state.in_force and self.outcome == "error":
            return Fail(_INJECTED)
        if state.in_force and self.outcome == "deny":
            return Deny(_INJECTED)
        return Admit()
