from chaoskube_faults._activities.family import SELECTS_NOTHING, Checkup, Family

from .actions import create_workloads, exhaust_quota
from .probes import pods_ready, pods_start_within

_NOBODYS_RESOURCE = f"requests.{SELECTS_NOTHING.replace('/', '.invalid/')}"

FAMILY = Family(
    "workload",
    checkup=Checkup(
        exhaust_quota, lambda ctx, ns: {"ns": ns, "resource": _NOBODYS_RESOURCE}, "the proxy image", optional=True
    ),
    advice={"quota": "Leave room in the quota for a rollout's surge, and roll out with maxUnavailable: 0."},
    for_every_role=[create_workloads, pods_ready, pods_start_within],
)
