"""The fault and trigger of `slow-webhook`.

No workload can get a pod past such webhooks. What it can do is keep serving without one.
"""

from chaoskube_faults.actions import wait_for_hits
from chaoskube_faults.webhook.actions import inject_webhook_latency
from chaoskube_faults.workload.probes import pods_ready

from ..shared_steps.criteria import KeepsItsFloor
from ..shared_steps.draft import SELECTION, Draft
from ..shared_steps.parts import Fault, Trigger
from ..shared_steps.scenario import Round, Scenario
from ..shared_steps.triggers import add_replacement


class AddedWebhooksHang(Fault):
    def write(self, draft: Draft) -> None:
        count, timeout = draft.variable("webhooks", 2), draft.variable("timeout", "30s")
        hanging = {"outcome": "hang", "count": count, "timeout": timeout, "failure_policy": "Ignore"}
        draft.do("add webhooks that hang", inject_webhook_latency, **SELECTION, **hanging)


class PodIsReplaced(Trigger):
    def write(self, draft: Draft) -> None:
        add_replacement(draft, patience="5s")
        draft.do("wait until the fault hits", wait_for_hits)
        draft.do("see whether the new pod comes", pods_ready, **SELECTION, within="5s")


SLOW_WEBHOOK = Scenario(
    name="slow-webhook",
    description="One of the workload's pods is replaced while admission webhooks with failurePolicy: Ignore do "
    "not answer. The test checks that the workload keeps enough Ready pods.",
    rounds=[Round(fault=AddedWebhooksHang(), trigger=PodIsReplaced(), criteria=[KeepsItsFloor()])],
)
