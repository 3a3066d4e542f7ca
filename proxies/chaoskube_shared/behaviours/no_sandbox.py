"""Marks new pods so that they get no sandbox until undo takes the mark off."""

import asyncio
import time
from dataclasses import dataclass

from ..admission import AdmissionState, Admit, Answer, Behaviour, Call, pointer
from ..kube import Json
from ..objects import annotations_of, labels_of
from ..pod_sandboxes import ADMISSION, ASKS_FOR_MISSING_RUNTIME, NO_SANDBOX_LABEL, marked_pods
from ..view import Query

_LONGEST_CREATE = 34  # the API server gives up on a create after that


@dataclass(frozen=True, kw_only=True)
class NoSandbox(Behaviour):
    ns: str
    fault: str

    async def answer(self, call: Call, state: AdmissionState) -> Answer:
        pod, uid = call.request["object"], call.request["uid"]
        if not state.in_force or call.request.get("dryRun") or ASKS_FOR_MISSING_RUNTIME in annotations_of(pod):
            return Admit()
        state.count(call)
        state.start(self._await_stored(uid, call.began + _LONGEST_CREATE, state))
        changes = {
            "labels": labels_of(pod) | {NO_SANDBOX_LABEL: state.fault},
            "annotations": annotations_of(pod) | {ASKS_FOR_MISSING_RUNTIME: "true", ADMISSION: uid},
        }
        return Admit(
            [{"op": "add", "path": pointer("metadata", key), "value": value} for key, value in changes.items()]
        )

    def relies_on(self) -> Query:
        return marked_pods(self.ns, self.fault)

    def disturbance(self, found: list[Json], state: AdmissionState) -> None:
        """Note which pods are stored. Nothing that becomes of one ends the fault."""
        state.memory.update({annotations_of(pod).get(ADMISSION, ""): True for pod in found})

    async def _await_stored(self, uid: str, deadline: float, state: AdmissionState) -> None:
        """Keep undo waiting for a pod that later webhooks still hold up, since it would stay marked for good."""
        while uid not in state.memory and time.time() < deadline:
            await asyncio.sleep(0.1)
