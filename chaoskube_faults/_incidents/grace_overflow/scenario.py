"""The fault, triggers and criteria of `grace-overflow`, and of `grace-capped`, in which a policy keeps the value out.

Any pod with the value is killed without its shutdown. A workload can only keep serving, and not carry the value itself.
"""

from chaoskube_faults._kube import kube
from chaoskube_faults.actions import lift_faults, wait_for_hits
from chaoskube_faults.termination.actions import inject_grace_period
from chaoskube_faults.termination.probes import no_failed_kills, no_overflowing_grace_periods

from ..shared_steps.criteria import KeepsItsFloor
from ..shared_steps.draft import SELECTION, Draft
from ..shared_steps.parts import Criterion, Fault, Trigger
from ..shared_steps.scenario import Round, Scenario
from ..shared_steps.triggers import add_replacement, add_rollout


class GracePeriodOverflows(Fault):
    def write(self, draft: Draft) -> None:
        value = {"seconds": draft.variable("seconds", "99999999999999999"), "hold": draft.variable("hold", "15s")}
        draft.do("give new pods the grace period", inject_grace_period, **SELECTION, **value)


class PodsGetTheValue(Trigger):
    def write(self, draft: Draft) -> None:
        add_rollout(draft, "roll out pods with the value")
        draft.do("wait until the fault hits", wait_for_hits)


class PodWithTheValueStops(Trigger):
    def write(self, draft: Draft) -> None:
        add_replacement(draft)
        draft.do("see how a pod with the value stops", no_failed_kills, **SELECTION)


class OwnValueFits(Criterion):
    def write(self, draft: Draft) -> None:
        draft.do("end the fault", lift_faults)
        draft.demand("its own grace period does not overflow", no_overflowing_grace_periods, **SELECTION)


class PolicyKeepsTheValueOut(Criterion):
    def write(self, draft: Draft) -> None:
        policies = draft.workload.application.items_of(kube.POLICIES)
        if any("terminationGracePeriodSeconds" in str(policy) for policy in policies):
            draft.demand("the policy keeps the value out", no_overflowing_grace_periods, **SELECTION)
            return
        draft.do("see whether the value got in", no_overflowing_grace_periods, **SELECTION)
        draft.notes.append(
            "No ValidatingAdmissionPolicy caps the grace period here, so the experiment only reports that the value "
            "got in. Once you have such a policy, write the experiment again: it then fails if the value gets in."
        )


GRACE_OVERFLOW = Scenario(
    name="grace-overflow",
    description="New pods get a terminationGracePeriodSeconds so large that it overflows inside Kubernetes, and "
    "one of them is replaced. The test checks that the workload keeps enough Ready pods, and that its "
    "own grace period does not overflow.",
    rounds=[
        Round(fault=GracePeriodOverflows(), trigger=PodsGetTheValue(), criteria=[KeepsItsFloor()]),
        Round(trigger=PodWithTheValueStops(), criteria=[KeepsItsFloor(), OwnValueFits()]),
    ],
)
GRACE_CAPPED = Scenario(
    name="grace-capped",
    description="A rollout gives new pods a terminationGracePeriodSeconds so large that it overflows inside "
    "Kubernetes. The test checks that an admission policy keeps that value out of the cluster.",
    rounds=[Round(fault=GracePeriodOverflows(), trigger=PodsGetTheValue(), criteria=[PolicyKeepsTheValueOut()])],
)
