from chaoskube_faults._faults.activities.family import ADMISSION_PROOF, SELECTS_NOTHING, DoctorCheck, Family
from chaoskube_faults._kube.symptoms import Symptom

from .actions import hold_deletion, inject_grace_period

_ADVICE = {
    Symptom.OVERFLOW: "Cap terminationGracePeriodSeconds with a ValidatingAdmissionPolicy, and check that with the "
    "experiment grace-capped.",
    Symptom.TERMINATING: "A stop that has begun cannot be shortened. Cap terminationGracePeriodSeconds at admission, "
    "keep preStop hooks short, and make PID 1 exit on SIGTERM.",
    Symptom.FINALIZER: "The pod has stopped, and waits for the controller behind its finalizer. Mend that controller, "
    "or take the finalizer out of the pod template.",
    Symptom.BUDGET: "A disruption budget that allows no eviction blocks every drain. Add a replica, or give the budget "
    "maxUnavailable: 1 in place of minAvailable.",
    Symptom.POD_SLOTS: "Terminating pods keep their slots. Cap terminationGracePeriodSeconds at admission, leave "
    "headroom under maxPods, and let the workload run on more than one node.",
}


FAMILY = Family(
    "termination",
    doctor_check=DoctorCheck(
        inject_grace_period,
        lambda ctx, ns: {"ns": ns, "label_selector": SELECTS_NOTHING, "seconds": 30, "hold": 0},
        ADMISSION_PROOF,
    ),
    apart=[
        DoctorCheck(hold_deletion, lambda ctx, ns: {"ns": ns, "label_selector": SELECTS_NOTHING}, "the proxy image")
    ],
    guards=["unbounded-stop"],
    advice=_ADVICE,
)
