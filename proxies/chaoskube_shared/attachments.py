"""Holds what the faults on VolumeAttachments share.

Neither fault ever says that a volume is attached or detached, and neither adds a finalizer. Each only keeps the
driver's own report from being stored, and leaves a mark. Taking the mark off is a change, and external-attacher
answers any change by calling its driver again, which CSI requires to be idempotent, and reporting again.
"""

import asyncio
import time
from dataclasses import dataclass

from .admission import AdmissionState, Call
from .kube import ATTACHMENTS, CLAIMS, VOLUMES, Api, ApiError, Json, tolerating
from .lines import Hit
from .objects import annotations_of, field_at, name_of, nested
from .view import Query, wait_until

MARK = "chaoskube-faults/held-by"
# A write to the status cannot carry an annotation.
_PLACES = {None: ["metadata", "annotations", MARK], "status": ["status", "attachmentMetadata", MARK]}
_STORED_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class Claims:
    """This selects the claims whose volumes are held."""

    ns: str
    labels: str = ""
    storage_class: str | None = None

    def behind(self, api: Api, attachment: Json) -> str | None:
        """Return the selected claim that the attachment is for."""
        name = attachment["spec"]["source"].get("persistentVolumeName")
        volume = (api.find(VOLUMES.at(name=name)) or {}).get("spec", {}) if name else {}
        claim = volume.get("claimRef", {})
        if claim.get("namespace") != self.ns or self.storage_class not in (None, volume.get("storageClassName")):
            return None
        if self.labels and not Query(CLAIMS, self.ns, self.labels, f"metadata.name={claim['name']}").list(api):
            return None
        return str(claim["name"])


@dataclass
class _Hold:
    began: float
    reporter: str  # anyone else, such as a person who mends it by hand, gets through
    released: bool = False
    to_measure: bool = False


async def holds_back(call: Call, state: AdmissionState, claims: Claims, delay: float) -> bool:
    """Return whether to keep this report of the driver's from being stored. The first one starts the hold."""
    attachment, reporter = call.request["oldObject"], call.request["userInfo"]["username"]
    uid = attachment["metadata"]["uid"]
    if not state.in_force or not state.api or call.request.get("dryRun"):
        return False
    if uid not in state.memory:
        try:
            claim = await asyncio.to_thread(claims.behind, state.api, attachment)
        except ApiError:
            return False
        if not claim or not state.in_force:
            return False
        state.hits.add(Hit(CLAIMS.kind, claims.ns, claim))
        state.memory[uid] = _Hold(call.began, reporter)
        state.start(_release_later(state.api, name_of(attachment), state.memory[uid], delay, state))
    hold: _Hold = state.memory[uid]
    if hold.to_measure:
        hold.to_measure = False
        state.delays.add(time.time() - hold.began)
    return not hold.released and reporter == hold.reporter


async def _release_later(api: Api, name: str, hold: _Hold, delay: float, state: AdmissionState) -> None:
    def release_once_stored() -> None:
        query = Query.named(ATTACHMENTS, name)
        wait_until(api, query, lambda found: all(is_marked(item, state.fault) for item in found), _STORED_SECONDS)
        for item in query.list(api):
            release(api, item, state.fault)

    hold.to_measure = await state.pause(hold.began + delay - time.time())
    hold.released = True
    while state.in_force:  # after that, undo releases it
        try:
            await asyncio.to_thread(release_once_stored)
            return
        except ApiError:
            await state.pause(1)


def is_marked(attachment: Json, fault: str) -> bool:
    return fault in (annotations_of(attachment).get(MARK), field_at(attachment, _PLACES["status"]))


def release(api: Api, attachment: Json, fault: str) -> None:
    for subresource, keys in _PLACES.items():
        if field_at(attachment, keys) == fault:
            with tolerating(404):
                api.patch(ATTACHMENTS.at(None, name_of(attachment), subresource), nested(keys, None))
