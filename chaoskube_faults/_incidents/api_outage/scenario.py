"""The fault and criteria of `api-outage`. It needs no trigger, since a controller renews its lease all the time."""

from chaoskube_faults.actions import lift_faults
from chaoskube_faults.control_plane.actions import stall_api_requests
from chaoskube_faults.workload.probes import no_restarts, pods_ready

from ..shared_steps.criteria import KeepsItsFloor
from ..shared_steps.draft import SELECTION, WORKLOAD, Draft
from ..shared_steps.parts import Criterion, Fault, Trigger
from ..shared_steps.scenario import Round, Scenario


class ApiServerHangs(Fault):
    def write(self, draft: Draft) -> None:
        draft.do("stall its requests to the API server", stall_api_requests, **WORKLOAD, duration="10m")


class OutageLasts(Trigger):
    def write(self, draft: Draft) -> None:
        outage = draft.variable("outage", "60s")
        draft.do("watch its pods during the outage", pods_ready, **SELECTION, at_least=1, hold_for=outage)
        draft.do("end the outage", lift_faults)


class KeepsRunning(Criterion):
    def write(self, draft: Draft) -> None:
        draft.expect("no container restarts", no_restarts, **WORKLOAD)


API_OUTAGE = Scenario(
    name="api-outage",
    description="The API server does not answer the workload for a while, as in an upgrade of the control plane. "
    "The test checks that the workload keeps enough Ready pods, and that its containers are not "
    "restarted.",
    rounds=[Round(fault=ApiServerHangs(), trigger=OutageLasts(), criteria=[KeepsItsFloor(), KeepsRunning()])],
)
