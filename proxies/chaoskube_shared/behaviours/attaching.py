"""Keeps a driver's report that a volume is attached from being stored, so that the kubelet waits for it."""

from dataclasses import dataclass
from datetime import UTC, datetime

from ..admission import AdmissionState, Admit, Answer, Behaviour, Call
from ..attachments import MARK, Claims, holds_back


@dataclass(frozen=True, kw_only=True)
class Attaching(Behaviour):
    claims: Claims
    error: str | None = None

    async def answer(self, call: Call, state: AdmissionState) -> Answer:
        before, after = call.request["oldObject"]["status"], call.request["object"]["status"]
        if before["attached"] or not after["attached"]:
            return Admit()
        if not await holds_back(call, state, self.claims, self.draw_delay(state)):
            return Admit()
        # A second report must change nothing, or the attacher would be woken again and again.
        if MARK not in before.get("attachmentMetadata", {}):
            before = {"attached": False, "attachmentMetadata": {MARK: state.fault}}
            if self.error:
                before["attachError"] = {"message": self.error, "time": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        return Admit([{"op": "replace", "path": "/status", "value": before}])
