from collections.abc import Iterator

from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.family import (
    ADMISSION_PROOF,
    SELECTS_NOTHING,
    DoctorCheck,
    FailedWorkload,
    Family,
)
from chaoskube_faults._faults.activities.placement import usable_nodes
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import objects
from chaoskube_faults._kube.symptoms import Symptom

from ._targets import is_control_plane
from .actions import drain_node, fail_pod_sandbox, silence_node, stall_runtime
from .probes import nodes_healthy


def _some_node(ctx: Context, ns: str) -> Values:
    if not (nodes := sorted(usable_nodes(ctx), key=is_control_plane)):
        raise Refused("No node is Ready and schedulable, so this fault cannot be tried. Check `kubectl get nodes`.")
    return {"name": objects.name_of(nodes[0])}


def _advise(case: FailedWorkload) -> Iterator[str]:
    if not case.lost_nodes or case.lowest >= case.floor or case.workload.runs_on_every_node:
        return
    if "rollout" in case.triggers and case.workload.lowest_in_rollout < case.floor:
        return  # its own rollout took the pods away, wherever they ran
    if case.workload.replicas > case.floor and "eviction" not in case.triggers:
        spread = case.workload.pod.spec.get("topologySpreadConstraints")
        yield (
            f"Too many pods of {case.title} ran on the lost node {case.lost_nodes[0]}. Spread them over nodes. "
            f"In {case.workload.pod.field}.topologySpreadConstraints, "
            f"{'make sure that there is' if spread else 'add'} a constraint for kubernetes.io/hostname with "
            "whenUnsatisfiable: DoNotSchedule."
        )


FAMILY = Family(
    "node",
    apart=[
        DoctorCheck(drain_node, _some_node, None),
        DoctorCheck(silence_node, _some_node, None),
        DoctorCheck(stall_runtime, _some_node, None),
        DoctorCheck(fail_pod_sandbox, lambda ctx, ns: {"ns": ns, "label_selector": SELECTS_NOTHING}, ADMISSION_PROOF),
    ],
    guards=["lost-work", "silence-node", "stall-runtime", "node-eviction"],
    advise=_advise,
    advice={
        Symptom.POD_SANDBOX: "No new pod can start until its node gives it a sandbox and an address. Keep the pods "
        "that run: roll out with maxUnavailable: 0, and give the workload a PodDisruptionBudget.",
    },
    for_every_role=[nodes_healthy],
)
