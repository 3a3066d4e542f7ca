"""What is asked of a workload when something that it depends on is away: to wait for it, and then to come back."""

from chaoskube_faults.actions import lift_faults, wait_for_hits
from chaoskube_faults.workload.probes import no_restarts, pods_ready

from .draft import READY_LIMIT, SELECTION, WORKLOAD, Draft
from .parts import Criterion, Trigger

_SHORTEST, _LONGEST = 30, 480  # a fault ends by itself after 600 s
_KILL_SECONDS = 5


def outage_seconds(draft: Draft) -> int:
    """Return a time that outlasts the workload's liveness probes, and the stop of a container that they kill."""
    pod = draft.workload.pod
    probing = max(container.liveness_seconds for container in pod.all_containers)
    return min(max(probing and probing + pod.grace_seconds + _KILL_SECONDS, _SHORTEST), _LONGEST)


def allow_unready_pods(draft: Draft, outages: int) -> None:
    """Let the pods be unready meanwhile, since a readiness probe may rightly ask what its pod cannot serve without."""
    draft.values["max_outage"] = f"{outages * (outage_seconds(draft) + draft.workload.start_seconds)}s"
    draft.notes.append(
        "The workload's pods may be unready during the outage. To demand that they stay Ready, set max_outage=0s."
    )


class OutageLasts(Trigger):
    def write(self, draft: Draft) -> None:
        draft.do("wait until the fault hits", wait_for_hits)
        draft.pause(draft.variable("outage_seconds", outage_seconds(draft)))


class ComesBackWithoutRestarts(Criterion):
    def write(self, draft: Draft) -> None:
        draft.expect("no container restarts", no_restarts, **WORKLOAD)
        draft.do("end the outage", lift_faults)
        draft.demand("its pods are Ready again", pods_ready, **SELECTION, within=READY_LIMIT)
