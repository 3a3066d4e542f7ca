from collections.abc import Iterator

from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.family import ADMISSION_PROOF, DoctorCheck, FailedWorkload, Family
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import kube, objects
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_shared.behaviours.dns import DnsDetour

from ._detour import ndots_of
from .actions import fail_dns


def _imagined_workload(ctx: Context, ns: str) -> Values:
    """Let the plan name a workload that does not exist, since any real one would have its pods replaced."""
    labels, name = {"app": objects.MANAGER}, objects.MANAGER
    template = {"metadata": {"labels": labels}, "spec": {"containers": []}}
    spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
    metadata = {"name": name, "namespace": ns}
    ctx.run.preview.upcoming.append({"kind": kube.DEPLOYMENTS.kind, "metadata": metadata, "spec": spec})
    return {"ns": ns, "workload": name}


def _advise(case: FailedWorkload) -> Iterator[str]:
    workload, field = case.workload, f"{case.workload.pod.field}.dnsConfig.options"
    own = (one for one in case.rules if isinstance(one, DnsDetour))
    for rules in (one for one in own if (one.ns, one.controller) == (workload.ns, workload.name)):
        if rules.delay and ndots_of(workload) not in ("0", "1", "2"):
            yield (
                f"With ndots:{ndots_of(workload)}, {case.title} tries a name with fewer dots under each search domain "
                f'first. End full names with a dot, or add {{name: ndots, value: "2"}} to {field}.'
            )
        if rules.outcome == "drop" and rules.share < 1:
            yield (
                f"A lookup of {case.title} waits for its resolver's timeout, 5 s unless it is set, when a query is "
                f'lost. Add {{name: timeout, value: "1"}} and {{name: attempts, value: "5"}} to {field}.'
            )
        elif case.symptom == Symptom.LOST_REQUESTS:
            yield (
                f"Requests to {case.title} fail when its DNS lookups do. Have its program keep its connections "
                "open, or fall back on the last address that a lookup returned."
            )


FAMILY = Family(
    "dns",
    doctor_check=DoctorCheck(
        fail_dns,
        _imagined_workload,
        f"{ADMISSION_PROOF}, and whether that pod can reach the cluster's DNS",
        optional=True,
    ),
    advise=_advise,
)
