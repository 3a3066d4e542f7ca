"""Delays the updates of a Service's EndpointSlices.

Holding each update back would add the delays up, because the controller sends one at a time. So each is admitted at
once as one that changes nothing, and we write what it asked for when its time has come.
"""

import asyncio
import json
import time
from dataclasses import dataclass, field

from ..admission import AdmissionState, Admit, Answer, Behaviour, Call
from ..kube import ENDPOINT_SLICES, ApiError, Json

_DELAYED = ("endpoints", "ports")


@dataclass
class _Queue:
    """This tracks the delayed updates of one EndpointSlice."""

    latest: str  # the state that was last asked for
    asked: int = 0
    written: int = 0
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


@dataclass(frozen=True, kw_only=True)
class EndpointLag(Behaviour):
    async def answer(self, call: Call, state: AdmissionState) -> Answer:
        stored, wanted = call.request["oldObject"], call.request["object"]
        is_ours = call.request["userInfo"]["username"].endswith(f":{state.fault}")
        if not state.in_force or is_ours or call.request.get("dryRun"):
            return Admit()
        queue: _Queue = state.memory.setdefault(stored["metadata"]["uid"], _Queue(_essence(stored)))
        # Each write of ours makes the controller ask again for what is already on its way.
        if queue.latest != _essence(wanted):
            queue.latest = _essence(wanted)
            queue.asked += 1
            state.count(call)
            state.start(self._write_later(queue, queue.asked, call, state))
        return Admit([{"op": "add", "path": f"/{key}", "value": stored.get(key)} for key in _DELAYED])

    async def _write_later(self, queue: _Queue, number: int, call: Call, state: AdmissionState) -> None:
        whole = await state.pause(call.began + self.delay - time.time())
        wanted, metadata = call.request["object"], call.request["oldObject"]["metadata"]
        patch = {"metadata": {"uid": metadata["uid"]}, **{key: wanted.get(key) for key in _DELAYED}}
        async with queue.turn:
            if not state.api or number < queue.written or (not whole and number < queue.asked):
                return
            try:
                await asyncio.to_thread(
                    state.api.patch, ENDPOINT_SLICES.at(metadata["namespace"], metadata["name"]), patch
                )
            except ApiError:
                queue.latest = ""  # so that the controller's next update is not taken for a repeat
                return
            queue.written = number
        if whole:
            state.delays.add(time.time() - call.began)


def _essence(endpoint_slice: Json) -> str:
    """Return a slice's endpoints and ports in a form to compare. The controller lists them in no fixed order."""
    return str([sorted(json.dumps(part, sort_keys=True) for part in endpoint_slice.get(key) or ()) for key in _DELAYED])
