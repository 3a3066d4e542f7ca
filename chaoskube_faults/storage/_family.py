from collections.abc import Iterator

from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.family import (
    ADMISSION_PROOF,
    SELECTS_NOTHING,
    DoctorCheck,
    FailedWorkload,
    Family,
)
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_shared.behaviours.attaching import Attaching
from chaoskube_shared.behaviours.detaching import Detaching

from ._classes import OWN_VOLUMES
from .actions import delay_attachment, delay_detachment, delay_provisioning


def _harmless(ctx: Context, ns: str) -> Values:
    return {"ns": ns, "label_selector": SELECTS_NOTHING, "delay": 1}


def _advise(case: FailedWorkload) -> Iterator[str]:
    held = any(isinstance(rules, Attaching | Detaching) for rules in case.rules)
    if held and (shared := case.workload.shared_claims) and case.workload.revision_label:
        yield (
            f"All pods of {case.title} use the one claim {shared[0].name}, so they all wait while its "
            f"volume moves to another node. {OWN_VOLUMES}"
        )


FAMILY = Family(
    "storage",
    doctor_check=DoctorCheck(delay_provisioning, _harmless, ADMISSION_PROOF, shows_notes=True),
    apart=[DoctorCheck(fault, _harmless, ADMISSION_PROOF) for fault in (delay_attachment, delay_detachment)],
    advise=_advise,
    advice={
        Symptom.VOLUME: "Pods waited for a new volume, and an autoscaler may add a needless node for such a pod. Use a "
        "storage class with volumeBindingMode: WaitForFirstConsumer. Or raise Cluster Autoscaler's "
        "--new-pod-scale-up-delay, or the pod's cluster-autoscaler.kubernetes.io/pod-scale-up-delay "
        "annotation."
    },
)
