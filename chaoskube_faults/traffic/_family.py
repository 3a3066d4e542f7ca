from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.family import DoctorCheck, Family
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import kube, objects
from chaoskube_faults._kube.symptoms import Symptom

from ._advice import advise
from .actions import fail_service
from .probes import requests_succeed


def _imagined_service(ctx: Context, ns: str) -> Values:
    """Let the plan name a Service that does not exist, since a fault on any real one would do harm."""
    spec = {"selector": {"app": objects.MANAGER}, "ports": [{"port": 80}]}
    metadata = {"name": objects.MANAGER, "namespace": ns}
    ctx.run.preview.upcoming.append({"kind": kube.SERVICES.kind, "metadata": metadata, "spec": spec})
    return {"ns": ns, "service": objects.MANAGER}


FAMILY = Family(
    "traffic",
    doctor_check=DoctorCheck(fail_service, _imagined_service, None, optional=True),
    advise=advise,
    advice={
        Symptom.LOST_REQUESTS: "Requests to the Service failed. If its pods were being replaced, give them a readiness "
        "probe, and a preStop sleep that keeps each serving for a few seconds after it is deleted. Otherwise, check "
        "the services that they depend on."
    },
    for_every_role=[requests_succeed],
)
