"""Gives new pods a grace period and a bounded preStop sleep, and marks them so that undo can replace them."""

from mitmproxy import http

from ..kube import Json
from ..objects import annotations_of, controller_of, labels_of
from ..replacement import CARRIER_LABEL, ORDINARY_GRACE
from .behaviour import Behaviour, answer, pointer

_DEFAULT_GRACE = 30


class Grace(Behaviour):
    async def handle(self, flow: http.HTTPFlow, review: Json) -> None:
        pod = review["request"]["object"]
        replaceable = (controller_of(pod) or {}).get("kind") not in (None, "Job")
        eligible = (replaceable or self.rules.get("bare_pods")) and CARRIER_LABEL not in labels_of(pod)
        if not (self.addon.rules and eligible):
            flow.response = answer(review)
            return
        self.addon.hits += not review["request"].get("dryRun")
        ordinary = pod["spec"].get("terminationGracePeriodSeconds", _DEFAULT_GRACE)
        changes: dict[str, object] = {
            pointer("spec", "terminationGracePeriodSeconds"): int(self.rules["seconds"]),
            pointer("metadata", "labels"): labels_of(pod) | {CARRIER_LABEL: self.addon.fault_name},
            pointer("metadata", "annotations"): annotations_of(pod) | {ORDINARY_GRACE: str(ordinary)},
        }
        for index, container in enumerate(pod["spec"]["containers"]):
            lifecycle = container.get("lifecycle", {})
            if self.rules.get("hold") and "preStop" not in lifecycle:
                sleep = {"preStop": {"sleep": {"seconds": self.rules["hold"]}}}
                changes[pointer("spec", "containers", index, "lifecycle")] = lifecycle | sleep
        flow.response = answer(review, patch=[{"op": "add", "path": k, "value": v} for k, v in changes.items()])
