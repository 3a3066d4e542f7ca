"""What the faults on VolumeAttachments share.

Neither fault ever says that a volume is attached or detached, and neither adds a finalizer. Each only keeps the
driver's own report from being stored, and leaves a mark. Taking the mark off is a change, and external-attacher
answers any change by calling its driver again, which CSI requires to be idempotent, and reporting again.
"""

import asyncio
import time
from dataclasses import dataclass

from .admission import Call, Desk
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
    """Whose volumes are held."""

    ns: str
    labels: str = ""
    storage_class: str | None = None

    def behind(self, api: Api, attachment: Json) -> str | None:
        """The selected claim that the attachment is for."""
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


async def holds_back(call: Call, desk: Desk, claims: Claims, delay: float) -> bool:
    """Whether to keep this report of the driver's from being stored. The first one starts the hold."""
    attachment, reporter = call.request["oldObject"], call.request["userInfo"]["username"]
    uid = attachment["metadata"]["uid"]
    if not desk.in_force or not desk.api or call.request.get("dryRun"):
        return False
    if uid not in desk.memory:
        try:
            claim = await asyncio.to_thread(claims.behind, desk.api, attachment)
        except ApiError:
            return False
        if not claim or not desk.in_force:
            return False
        desk.hits.add(Hit(CLAIMS.kind, claims.ns, claim))
        desk.memory[uid] = _Hold(call.began, reporter)
        desk.start(_release_later(desk.api, name_of(attachment), desk.memory[uid], delay, desk))
    hold: _Hold = desk.memory[uid]
    if hold.to_measure:
        hold.to_measure = False
        desk.delays.add(time.time() - hold.began)
    return not hold.released and reporter == hold.reporter


async def _release_later(api: Api, name: str, hold: _Hold, delay: float, desk: Desk) -> None:
    def release_once_stored() -> None:
        query = Query.named(ATTACHMENTS, name)
        wait_until(api, query, lambda found: all(is_marked(item, desk.fault) for item in found), _STORED_SECONDS)
        for item in query.list(api):
            release(api, item, desk.fault)

    hold.to_measure = await desk.pause(hold.began + delay - time.time())
    hold.released = True
    while desk.in_force:  # after that, undo releases it
        try:
            await asyncio.to_thread(release_once_stored)
            return
        except ApiError:
            await desk.pause(1)


def is_marked(attachment: Json, fault: str) -> bool:
    return fault in (annotations_of(attachment).get(MARK), field_at(attachment, _PLACES["status"]))


def release(api: Api, attachment: Json, fault: str) -> None:
    for subresource, keys in _PLACES.items():
        if field_at(attachment, keys) == fault:
            with tolerating(404):
                api.patch(ATTACHMENTS.at(None, name_of(attachment), subresource), nested(keys, None))
