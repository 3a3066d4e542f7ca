from chaoskube_faults._faults.activities.family import ADMISSION_PROOF, SELECTS_NOTHING, DoctorCheck, Family
from chaoskube_faults._kube.symptoms import Symptom

from .actions import inject_webhook_latency

FAMILY = Family(
    "webhook",
    doctor_check=DoctorCheck(
        inject_webhook_latency,
        lambda ctx, ns: {"ns": ns, "label_selector": SELECTS_NOTHING, "delay": 0},
        ADMISSION_PROOF,
    ),
    guards=["control-plane"],
    advice={
        Symptom.NOT_INJECTED: "A failing webhook let pods through, because it has failurePolicy: Ignore. They lack "
        "what it adds until they are replaced. Set its failurePolicy to Fail, exclude its own namespace from it, and "
        "run two replicas of its server.",
        Symptom.ADMISSION: "A slow or failing admission webhook held up the creation of objects, and failurePolicy: "
        "Ignore helps only after the webhook has timed out. Set each webhook's timeoutSeconds to a "
        "few seconds, so that all mutating webhooks together stay well under the API server's "
        "limit of 34 s, and narrow their selectors.",
    },
)
