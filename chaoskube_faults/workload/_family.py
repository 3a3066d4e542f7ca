from chaoskube_faults._faults.activities.family import SELECTS_NOTHING, DoctorCheck, Family
from chaoskube_faults._kube.symptoms import Symptom

from ._advice import advise
from .actions import create_workloads, evict_pods, exhaust_quota, roll_out
from .probes import pods_ready, pods_start_within, stays_available

_NOBODYS_RESOURCE = f"requests.{SELECTS_NOTHING.replace('/', '.invalid/')}"

FAMILY = Family(
    "workload",
    doctor_check=DoctorCheck(
        exhaust_quota, lambda ctx, ns: {"ns": ns, "resource": _NOBODYS_RESOURCE}, "the proxy image", optional=True
    ),
    advise=advise,
    advice={
        Symptom.BELOW_FLOOR: "Its pods stopped being Ready by themselves. Look at their probes, and at what they "
        "depend on."
    },
    for_every_role=[create_workloads, roll_out, evict_pods, pods_ready, pods_start_within, stays_available],
)
