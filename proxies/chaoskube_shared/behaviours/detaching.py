"""Keeps a driver's own finalizer on a deleted VolumeAttachment, so that the volume still counts as attached."""

from dataclasses import dataclass

from ..admission import AdmissionState, Admit, Answer, Behaviour, Call
from ..attachments import MARK, Claims, holds_back
from ..objects import annotations_of, is_terminating


@dataclass(frozen=True, kw_only=True)
class Detaching(Behaviour):
    claims: Claims

    async def answer(self, call: Call, state: AdmissionState) -> Answer:
        before, after = call.request["oldObject"], call.request["object"]
        finalizers = before["metadata"].get("finalizers")
        if not is_terminating(before) or not finalizers or after["metadata"].get("finalizers"):
            return Admit()
        if not await holds_back(call, state, self.claims, self.draw_delay(state)):
            return Admit()
        kept = {"finalizers": finalizers, "annotations": annotations_of(after) | {MARK: state.fault}}
        return Admit([{"op": "add", "path": f"/metadata/{key}", "value": value} for key, value in kept.items()])
