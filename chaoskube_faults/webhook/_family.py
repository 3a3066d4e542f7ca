from chaoskube_faults._faults.activities.family import ADMISSION_PROOF, SELECTS_NOTHING, DoctorCheck, Family
from chaoskube_faults._incidents import Incident
from chaoskube_faults._incidents.draft import SELECTION, Draft
from chaoskube_faults._kube.symptoms import Symptom

from ._incident import WEBHOOK_OUTAGE
from .actions import inject_webhook_latency


def _slow_webhook(draft: Draft) -> None:
    """No workload can get a pod past such webhooks. What it can do is keep serving without one."""
    draft.values |= {"webhooks": 2, "timeout": "30s"}
    hanging = {"outcome": "hang", "count": "${webhooks}", "timeout": "${timeout}", "failure_policy": "Ignore"}
    draft.do("add webhooks that hang", "webhook.actions.inject_webhook_latency", **SELECTION, **hanging)
    draft.replace_a_pod(patience="5s")
    draft.do("wait until the fault hits", "actions.wait_for_hits")
    draft.do("see whether the new pod comes", "workload.probes.pods_ready", **SELECTION, within="5s")


FAMILY = Family(
    "webhook",
    doctor_check=DoctorCheck(
        inject_webhook_latency,
        lambda ctx, ns: {"ns": ns, "label_selector": SELECTS_NOTHING, "delay": 0},
        ADMISSION_PROOF,
    ),
    guards=["control-plane"],
    incidents=[
        Incident("slow-webhook", "A pod is replaced while admission webhooks that fail open hang.", _slow_webhook),
        WEBHOOK_OUTAGE,
    ],
    advice={
        Symptom.NOT_INJECTED: "The webhook fails open, so these pods run without it until they are replaced. Set its "
        "failurePolicy to Fail, with its own namespace left out and two replicas behind it.",
        Symptom.ADMISSION: "failurePolicy: Ignore helps only after a webhook's timeout. Set timeoutSeconds to a few "
        "seconds, so that all mutating webhooks together stay well under the API server's 34 s, and narrow their "
        "selectors.",
    },
)
