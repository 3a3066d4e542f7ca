from collections.abc import Iterator

from chaoskube_faults._activities.activity import definition_of
from chaoskube_faults._activities.context import Context
from chaoskube_faults._activities.draft import SELECTION, Draft
from chaoskube_faults._activities.family import ADMISSION_PROOF, SELECTS_NOTHING, Case, Checkup, Family, Incident
from chaoskube_faults._cluster import limits
from chaoskube_faults._cluster.workloads import template_of
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_shared.behaviours.attaching import Attaching
from chaoskube_shared.behaviours.detaching import Detaching

from .actions import delay_attachment, delay_detachment, delay_provisioning, start_volume_canary


def _slow_volume(ctx: Context, draft: Draft) -> None:
    """A canary stands for a new replica, since a real one's volume would stay."""
    canary = definition_of(start_volume_canary)
    assert canary
    canary.prepare(ctx, canary.arguments({"ns": draft.ns, "label_selector": draft.values["selector"]}))  # needs a claim
    draft.values |= {
        "delay": "7s",
        "scale_up_delay": "0s",
        "bind_limit": f"{limits.progress_deadline(draft.workload)}s",
    }
    canaries = {"ns": "${namespace}", "label_selector": "app=chaoskube-canary"}
    has_own = any("ephemeral" in volume for volume in draft.pod_spec.get("volumes", ()))  # each new pod waits too
    draft.expect("no node was added", "storage.probes.no_scale_up", ns="${namespace}")
    held = {"ns": "${namespace}"} if has_own else canaries
    draft.do("hold the provisioning", "storage.actions.delay_provisioning", **held, delay="${delay}")
    draft.do("ask for a new replica's volumes", "storage.actions.start_volume_canary", **SELECTION)
    if has_own:
        draft.roll_out()
    exposure = "storage.probes.no_scale_up_exposure"
    draft.do("see whether a pod is exposed to a scale-up", exposure, **canaries, scale_up_delay="${scale_up_delay}")
    draft.demand("the volumes come in time", "storage.probes.claims_bound_within", **canaries, limit="${bind_limit}")


def _harmless(ctx: Context, ns: str) -> Values:
    return {"ns": ns, "label_selector": SELECTS_NOTHING, "delay": 1}


def _advise(case: Case) -> Iterator[str]:
    held = any(isinstance(rules, Attaching | Detaching) for rules in case.rules)
    volumes = template_of(case.workload)["spec"].get("volumes", ())
    shared = [volume["persistentVolumeClaim"]["claimName"] for volume in volumes if "persistentVolumeClaim" in volume]
    if held and shared and case.workload["kind"] == "Deployment":
        yield (
            f"All pods of {case.title} wait for the one claim {shared[0]}. Give each replica its own, as a StatefulSet "
            "with volumeClaimTemplates, or give the claim accessModes: [ReadWriteMany] on a class that offers it."
        )


FAMILY = Family(
    "storage",
    checkup=Checkup(delay_provisioning, _harmless, ADMISSION_PROOF, shows_notes=True),
    apart=[Checkup(fault, _harmless, ADMISSION_PROOF) for fault in (delay_attachment, delay_detachment)],
    advise=_advise,
    incidents=[Incident("slow-volume", "A new replica's volumes are provisioned late.", _slow_volume)],
    advice={
        "volume": "Use a storage class with volumeBindingMode: WaitForFirstConsumer. Or raise the autoscaler's "
        "--new-pod-scale-up-delay, or the pod's cluster-autoscaler.kubernetes.io/pod-scale-up-delay annotation."
    },
)
