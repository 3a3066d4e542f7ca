from chaoskube_faults._activities.activity import definition_of
from chaoskube_faults._activities.context import Context
from chaoskube_faults._activities.family import ADMISSION_PROOF, SELECTS_NOTHING, Checkup, Family, Fitting, Incident

from .actions import delay_provisioning, start_volume_canary


def _slow_volume(ctx: Context, fitting: Fitting) -> None:
    """Refuses a workload that has no claim."""
    canary = definition_of(start_volume_canary)
    assert canary
    selection = {"ns": fitting.values["namespace"], "label_selector": fitting.values["selector"]}
    canary.prepare(ctx, canary.arguments(selection))


FAMILY = Family(
    "storage",
    checkup=Checkup(
        delay_provisioning,
        lambda ctx, ns: {"ns": ns, "label_selector": SELECTS_NOTHING, "delay": 1},
        ADMISSION_PROOF,
        shows_notes=True,
    ),
    incidents=[Incident("slow-volume", _slow_volume, deletes_a_pod=False)],
    advice={
        "volume": "Use a storage class with volumeBindingMode: WaitForFirstConsumer. Or raise the autoscaler's "
        "--new-pod-scale-up-delay, or the pod's cluster-autoscaler.kubernetes.io/pod-scale-up-delay annotation."
    },
)
