from collections.abc import Iterator

from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.family import IMAGE_PROOF, DoctorCheck, FailedWorkload, Family
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import kube
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_shared.flow_control import ApiStall

from .actions import stall_api_requests

_NOBODY = "chaoskube-faults-nobody"
_KILLED_BY_A_PROBE = {Symptom.LIVENESS_KILL: "livenessProbe", Symptom.STARTUP_KILL: "startupProbe"}
_FAILED_BY_ITSELF = (Symptom.RESTARTED, Symptom.BELOW_FLOOR, Symptom.LOST_REQUESTS)


def _nobodys_workload(ctx: Context, ns: str) -> Values:
    """Aim at a workload that exists only in the plan, under a service account that nobody has."""
    labels = {"app": _NOBODY}
    template = {"metadata": {"labels": labels}, "spec": {"serviceAccountName": _NOBODY, "containers": []}}
    ctx.run.preview.upcoming.append(
        {
            "apiVersion": kube.DEPLOYMENTS.api_version,
            "kind": kube.DEPLOYMENTS.kind,
            "metadata": {"name": _NOBODY, "namespace": ns},
            "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
        }
    )
    return {"ns": ns, "workload": _NOBODY}


def _advise(case: FailedWorkload) -> Iterator[str]:
    account = case.workload.ns, case.workload.pod.service_account
    for stall in (rules for rules in case.rules if isinstance(rules, ApiStall)):
        if (stall.ns, stall.account) != account:
            continue
        if probe := _KILLED_BY_A_PROBE.get(case.symptom):
            yield (
                f"The {probe} of {case.title} fails while the API server does not answer, and a restart cannot fix "
                "that. Let it check only the container itself, and neither the API server nor a lease."
            )
        elif case.symptom in _FAILED_BY_ITSELF and stall.lease:
            yield (
                f"{case.title} could not renew {stall.lease}, and a leader then exits. Raise its renew deadline above "
                "the outage that it must outlast, and its lease duration above that, such as with "
                "--leader-elect-renew-deadline=107s and --leader-elect-lease-duration=137s. A standby then takes over "
                "later. More replicas do not help, since they need the same API server."
            )
        elif case.symptom in _FAILED_BY_ITSELF:
            yield (
                f"{case.title} fails while the API server does not answer, and so would more replicas. If it holds a "
                "lease, raise its renew deadline and lease duration. Otherwise let it serve from what it last read, "
                "and keep the API server out of its readinessProbe and livenessProbe."
            )


FAMILY = Family(
    "control_plane",
    doctor_check=DoctorCheck(
        stall_api_requests,
        _nobodys_workload,
        f"{IMAGE_PROOF}, and whether the API server queues requests",
        optional=True,
    ),
    guards=["shared-account"],
    advise=_advise,
)
