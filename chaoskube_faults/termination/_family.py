from chaoskube_faults._activities.context import Context
from chaoskube_faults._activities.family import ADMISSION_PROOF, SELECTS_NOTHING, Checkup, Family, Fitting, Incident
from chaoskube_faults._cluster import objects
from chaoskube_faults._cluster.workloads import wanted_replicas
from chaoskube_faults._inputs import Refused

from .actions import inject_grace_period

_ADVICE = {
    "overflow": "Cap terminationGracePeriodSeconds with a ValidatingAdmissionPolicy, and check that with the "
    "experiment grace-capped.",
    "terminating": "A stop that has begun cannot be shortened. Cap terminationGracePeriodSeconds at admission, keep "
    "preStop hooks short, and make PID 1 exit on SIGTERM.",
    "pod-slots": "Terminating pods keep their slots. Cap terminationGracePeriodSeconds at admission, leave headroom "
    "under maxPods, and let the workload run on more than one node.",
}


def _grace_capped(ctx: Context, fitting: Fitting) -> None:
    workload = fitting.workload
    if workload["kind"] != "Deployment":
        raise Refused(f"grace-capped rolls out a Deployment, and {objects.title_of(workload)} is none.")
    fitting.values |= {"deployment": objects.name_of(workload), "replicas": wanted_replicas(workload) or 1}


FAMILY = Family(
    "termination",
    checkup=Checkup(
        inject_grace_period,
        lambda ctx, ns: {"ns": ns, "label_selector": SELECTS_NOTHING, "seconds": 30, "hold": 0},
        ADMISSION_PROOF,
    ),
    guards=["unbounded-stop"],
    incidents=[Incident("grace-overflow"), Incident("grace-capped", _grace_capped, deletes_a_pod=False)],
    advice=_ADVICE,
)
