from chaoskube_faults._activities.family import ADMISSION_PROOF, SELECTS_NOTHING, Checkup, Family, Incident

from .actions import inject_webhook_latency

FAMILY = Family(
    "webhook",
    checkup=Checkup(
        inject_webhook_latency,
        lambda ctx, ns: {"ns": ns, "label_selector": SELECTS_NOTHING, "delay": 0},
        ADMISSION_PROOF,
    ),
    guards=["control-plane"],
    incidents=[Incident("slow-webhook")],
    advice={
        "admission": "failurePolicy: Ignore helps only after a webhook's timeout. Set timeoutSeconds to a few seconds, "
        "so that all mutating webhooks together stay well under the API server's 34 s, and narrow their selectors."
    },
)
