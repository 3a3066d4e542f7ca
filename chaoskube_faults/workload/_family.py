from chaoskube_faults._faults.activities.family import SELECTS_NOTHING, DoctorCheck, Family
from chaoskube_faults._kube.symptoms import Symptom

from ._advice import advise
from .actions import create_workloads, evict_pods, exhaust_quota, roll_out
from .probes import no_restarts, pods_ready, pods_start_within, stays_available

_NOBODYS_RESOURCE = f"requests.{SELECTS_NOTHING.replace('/', '.invalid/')}"

FAMILY = Family(
    "workload",
    doctor_check=DoctorCheck(
        exhaust_quota, lambda ctx, ns: {"ns": ns, "resource": _NOBODYS_RESOURCE}, "the proxy image", optional=True
    ),
    advise=advise,
    advice={
        Symptom.BELOW_FLOOR: "Its pods stopped being Ready by themselves. Look at their probes, and at what they "
        "depend on.",
        Symptom.LIVENESS_KILL: "Let the container's livenessProbe check only the container itself, and nothing that it "
        "depends on. If it was still starting, add a startupProbe that outlasts the start.",
        Symptom.STARTUP_KILL: "Raise the failureThreshold of the container's startupProbe, so that it outlasts the "
        "start.",
        Symptom.OOM_KILL: "Raise the container's resources.limits.memory, or bound what it queues while it waits.",
        Symptom.RESTARTED: "See why the container ended, with kubectl logs --previous. If it gives up when something "
        "that it depends on is away, make it try again instead.",
    },
    for_every_role=[
        create_workloads,
        roll_out,
        evict_pods,
        pods_ready,
        pods_start_within,
        stays_available,
        no_restarts,
    ],
)
