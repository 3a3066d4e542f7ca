from chaoskube_faults._faults.activities.family import (
    ADMISSION_PROOF,
    IMAGE_PROOF,
    SELECTS_NOTHING,
    DoctorCheck,
    Family,
)
from chaoskube_faults._kube.symptoms import Symptom

from .actions import hold_deletion, inject_grace_period

_ADVICE = {
    Symptom.OVERFLOW: "A pod's terminationGracePeriodSeconds is so large that it overflows inside Kubernetes. Cap the "
    "field with a ValidatingAdmissionPolicy, and check that with `chaoskube-faults run grace-capped`.",
    Symptom.TERMINATING: "A pod stayed Terminating for too long, and a termination that has begun cannot be shortened. "
    "Cap terminationGracePeriodSeconds with an admission policy, keep preStop hooks short, and make "
    "the container's main process exit on SIGTERM.",
    Symptom.FINALIZER: "A pod's containers have stopped, but the pod stays Terminating until a controller removes its "
    "finalizer. Repair that controller, or take the finalizer out of the pod template.",
    Symptom.BUDGET: "A PodDisruptionBudget that allows no eviction blocks every node drain. Add a replica to the "
    "workload, or give the budget maxUnavailable: 1 in place of minAvailable.",
    Symptom.POD_SLOTS: "A node ran out of room for pods, because Terminating pods still count against its maxPods. Cap "
    "terminationGracePeriodSeconds with an admission policy, leave headroom under maxPods, and let "
    "the workload run on more than one node.",
}


FAMILY = Family(
    "termination",
    doctor_check=DoctorCheck(
        inject_grace_period,
        lambda ctx, ns: {"ns": ns, "label_selector": SELECTS_NOTHING, "seconds": 30, "hold": 0},
        ADMISSION_PROOF,
    ),
    apart=[DoctorCheck(hold_deletion, lambda ctx, ns: {"ns": ns, "label_selector": SELECTS_NOTHING}, IMAGE_PROOF)],
    guards=["unbounded-stop"],
    advice=_ADVICE,
)
