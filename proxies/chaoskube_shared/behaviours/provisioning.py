"""Holds a claim's provisioning by stripping the annotations that tell its provisioner to start.

At the end of the hold we write them ourselves, because the controller would try again only at its 15 s resync. If the
proxy dies, that resync releases the claim, so there is nothing to undo.
"""

import asyncio
import time
from dataclasses import dataclass

from ..admission import AdmissionState, Admit, Answer, Behaviour, Call, pointer
from ..kube import CLAIMS, ApiError, Json
from ..objects import annotations_of

_GO_AHEAD = ("volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner")


@dataclass(frozen=True, kw_only=True)
class Provisioning(Behaviour):
    classes: list[str]

    async def answer(self, call: Call, state: AdmissionState) -> Answer:
        claim, uid = call.request["object"], call.request["object"]["metadata"]["uid"]
        before, after = annotations_of(call.request["oldObject"]), annotations_of(claim)
        added = {key: after[key] for key in _GO_AHEAD if key in after and key not in before}
        chosen = claim["spec"].get("storageClassName") in self.classes and not call.request.get("dryRun")
        if state.in_force and added and chosen and uid not in state.memory:
            state.count(call)
            state.memory[uid] = "held"
            state.start(self._hold(claim["metadata"], added, call.began, state))
        if state.memory.get(uid) != "held":
            return Admit()
        return Admit([{"op": "remove", "path": pointer("metadata", "annotations", key)} for key in added])

    async def _hold(self, metadata: Json, annotations: dict[str, str], began: float, state: AdmissionState) -> None:
        whole = await state.pause(began + self.draw_delay(state) - time.time())
        state.memory[metadata["uid"]] = "released"
        if not state.api:
            return
        patch = {"metadata": {"uid": metadata["uid"], "annotations": annotations}}
        try:
            await asyncio.to_thread(state.api.patch, CLAIMS.at(metadata["namespace"], metadata["name"]), patch)
        except ApiError:
            return  # the claim is gone, or the controller's resync releases it
        if whole:
            state.delays.add(time.time() - began)
