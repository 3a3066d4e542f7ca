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
        Symptom.NOT_INJECTED: "The webhook fails open, so these pods run without it until they are replaced. Set its "
        "failurePolicy to Fail, with its own namespace left out and two replicas behind it.",
        Symptom.ADMISSION: "failurePolicy: Ignore helps only after a webhook's timeout. Set timeoutSeconds to a few "
        "seconds, so that all mutating webhooks together stay well under the API server's 34 s, and narrow their "
        "selectors.",
    },
)
