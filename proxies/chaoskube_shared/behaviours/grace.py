"""Gives new pods a grace period and a bounded preStop sleep, and marks them so that undo can replace them."""

from dataclasses import dataclass

from ..admission import AdmissionState, Admit, Answer, Behaviour, Call, pointer
from ..objects import annotations_of, is_replaceable, labels_of
from ..replacement import INJECTED_GRACE_LABEL, ORDINARY_GRACE

_DEFAULT_GRACE = 30


@dataclass(frozen=True, kw_only=True)
class Grace(Behaviour):
    seconds: int
    hold: int = 0
    bare_pods: bool = False

    async def answer(self, call: Call, state: AdmissionState) -> Answer:
        pod = call.request["object"]
        if not state.in_force or not (is_replaceable(pod) or self.bare_pods) or INJECTED_GRACE_LABEL in labels_of(pod):
            return Admit()
        if not call.request.get("dryRun"):
            state.count(call)
        ordinary = pod["spec"].get("terminationGracePeriodSeconds", _DEFAULT_GRACE)
        changes: dict[str, object] = {
            pointer("spec", "terminationGracePeriodSeconds"): self.seconds,
            pointer("metadata", "labels"): labels_of(pod) | {INJECTED_GRACE_LABEL: state.fault},
            pointer("metadata", "annotations"): annotations_of(pod) | {ORDINARY_GRACE: str(ordinary)},
        }
        for index, container in enumerate(pod["spec"]["containers"]):
            lifecycle = container.get("lifecycle", {})
            if self.hold and "preStop" not in lifecycle:
                sleep = {"preStop": {"sleep": {"seconds": self.hold}}}
                changes[pointer("spec", "containers", index, "lifecycle")] = lifecycle | sleep
        return Admit([{"op": "add", "path": path, "value": value} for path, value in changes.items()])
