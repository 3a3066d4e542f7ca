from chaoskube_faults._faults.activities.family import ADMISSION_PROOF, SELECTS_NOTHING, DoctorCheck, Family
from chaoskube_faults._incidents import Incident
from chaoskube_faults._incidents.draft import SELECTION, Draft
from chaoskube_faults._kube.symptoms import Symptom

from ._long_grace import LONG_GRACE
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


_NO_OVERFLOW = "termination.probes.no_overflowing_grace_periods"


def _inject(draft: Draft) -> None:
    draft.values |= {"seconds": "99999999999999999", "hold": "15s"}
    value = {"seconds": "${seconds}", "hold": "${hold}"}
    draft.do("give new pods the grace period", "termination.actions.inject_grace_period", **SELECTION, **value)


def _grace_overflow(draft: Draft) -> None:
    """Any pod with the value is killed without its shutdown. A workload can only keep serving, and not carry it."""
    _inject(draft)
    draft.roll_out("roll out pods with the value")
    draft.do("wait until the fault hits", "actions.wait_for_hits")
    draft.replace_a_pod()
    draft.do("see how a pod with the value stops", "termination.probes.no_failed_kills", **SELECTION)
    draft.do("end the fault", "actions.lift_faults")
    draft.demand("its own grace period does not overflow", _NO_OVERFLOW, **SELECTION)


def _grace_capped(draft: Draft) -> None:
    policies = [found for found in draft.subject.policies if "terminationGracePeriodSeconds" in str(found)]
    _inject(draft)
    draft.roll_out()
    draft.do("wait until the fault hits", "actions.wait_for_hits")
    if policies:
        draft.demand("the policy keeps the value out", _NO_OVERFLOW, **SELECTION)
    else:
        draft.do("see whether the value got in", _NO_OVERFLOW, **SELECTION)
        draft.notes.append(
            "No ValidatingAdmissionPolicy caps the grace period here, so the experiment only reports that the value "
            "got in. Once you have one, write it again, and it demands that."
        )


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
    incidents=[
        Incident(
            "grace-overflow", "Pods get a grace period that overflows, and one of them is replaced.", _grace_overflow
        ),
        Incident(
            "grace-capped", "A rollout brings a grace period that overflows, for a policy to keep out.", _grace_capped
        ),
        LONG_GRACE,
    ],
    advice=_ADVICE,
)
