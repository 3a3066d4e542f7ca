from chaoskube_faults._faults.activities.family import IMAGE_PROOF, SELECTS_NOTHING, DoctorCheck, Family
from chaoskube_faults._kube.symptoms import Symptom

from ._advice import advise
from .actions import create_workloads, evict_pods, exhaust_quota, roll_out
from .probes import no_restarts, pods_ready, pods_start_within, stays_available

_NOBODYS_RESOURCE = f"requests.{SELECTS_NOTHING.replace('/', '.invalid/')}"

FAMILY = Family(
    "workload",
    doctor_check=DoctorCheck(
        exhaust_quota, lambda ctx, ns: {"ns": ns, "resource": _NOBODYS_RESOURCE}, IMAGE_PROOF, optional=True
    ),
    advise=advise,
    advice={
        Symptom.BELOW_FLOOR: "The workload had too few Ready pods, and no setting of its rollouts or replicas explains "
        "that. Check its readiness probes, and the services that its pods depend on.",
        Symptom.LIVENESS_KILL: "A container was killed because its livenessProbe failed. Let that probe check only the "
        "container itself, and nothing that it depends on. If it does so already, all of the program's workers may "
        "have been waiting on slow calls: give those calls a timeout, or add threads. If the container was still "
        "starting, add a startupProbe that outlasts the start.",
        Symptom.STARTUP_KILL: "A container was killed because its startupProbe gave up before it had started. Raise "
        "the failureThreshold of that probe.",
        Symptom.OOM_KILL: "A container ran out of memory, and was killed. Raise its resources.limits.memory, or "
        "limit how much work it queues while it waits for other services.",
        Symptom.RESTARTED: "A container exited, and was restarted. See why with `kubectl logs --previous`. If it "
        "exits when a service that it depends on is down, make it retry instead.",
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
