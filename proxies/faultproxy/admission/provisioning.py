"""Holds a claim's provisioning by stripping the annotations that tell its provisioner to start.

At the end of the hold we write them ourselves, because the controller would try again only at its 15 s resync. If the
proxy dies, that resync releases the claim, so there is nothing to undo.
"""

import asyncio
import time
from functools import cached_property

from mitmproxy import http

from ..kube import CLAIMS, ApiError, Json
from ..objects import annotations_of
from .behaviour import Behaviour, answer, pointer

_GO_AHEAD = ("volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner")


class Provisioning(Behaviour):
    @cached_property
    def _holds(self) -> dict[str, asyncio.Task[None] | None]:
        """By the claim's uid. None once it is released."""
        return {}

    async def handle(self, flow: http.HTTPFlow, review: Json) -> None:
        request = review["request"]
        claim, uid = request["object"], request["object"]["metadata"]["uid"]
        before, after = annotations_of(request["oldObject"]), annotations_of(claim)
        added = {key: after[key] for key in _GO_AHEAD if key in after and key not in before}
        chosen = claim["spec"].get("storageClassName") in self.rules["classes"] and not request.get("dryRun")
        if self.addon.rules and added and chosen and uid not in self._holds:
            self.addon.hits += 1
            self._holds[uid] = asyncio.create_task(self._hold(claim, added, flow.request.timestamp_start))
        removals = [{"op": "remove", "path": pointer("metadata", "annotations", key)} for key in added]
        flow.response = answer(review, patch=removals if self._holds.get(uid) else None)

    async def lift(self) -> None:
        await asyncio.gather(*filter(None, self._holds.values()))

    async def _hold(self, claim: Json, annotations: dict[str, str], began: float) -> None:
        metadata = claim["metadata"]
        whole = await self.addon.pause(began + self.draw_delay() - time.time())
        await asyncio.sleep(0)  # tasks start eagerly, and the caller has yet to store this one
        self._holds[metadata["uid"]] = None
        if not self.addon.api:
            return
        patch = {"metadata": {"uid": metadata["uid"], "annotations": annotations}}
        try:
            await asyncio.to_thread(self.addon.api.patch, CLAIMS.at(metadata["namespace"], metadata["name"]), patch)
        except ApiError:
            return  # the claim is gone, or the controller's resync releases it
        if whole:
            self.delays.add(time.time() - began)
