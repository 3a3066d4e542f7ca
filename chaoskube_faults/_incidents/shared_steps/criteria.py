"""What several incidents demand of a workload."""

from dataclasses import dataclass

from chaoskube_faults._faults import FaultError
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube import objects
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_faults.workload.probes import job_starts_within, pods_ready, stays_available

from .draft import READY_LIMIT, SELECTION, WORKLOAD, Draft
from .parts import Criterion
from .replay import Deviated, Replay

_USE_THE_CACHE = "Pin each of the workload's images by a tag or a digest, and pull it with the policy IfNotPresent."


def demand_new_pods(draft: Draft, name: str, limit: str) -> None:
    if draft.workload.is_job:
        draft.demand(name, job_starts_within, **WORKLOAD, limit=limit)
    else:
        draft.demand(name, pods_ready, **SELECTION, within=limit)


class KeepsItsFloor(Criterion):
    """The workload never has fewer Ready pods than its budget demands, or than one."""

    def write(self, draft: Draft) -> None:
        if not draft.workload.is_job:
            limits = {"max_outage": "${max_outage}", "within": READY_LIMIT}
            draft.expect("it stays available", stays_available, **WORKLOAD, **limits)

    def judge(self, replay: Replay) -> str | None:
        try:
            return replay.demand(self.write, at_least=replay.floor)
        except FaultError:
            # A busy machine makes the watch late. That blurs how long an outage was, but not whether there was one.
            observer = replay.batch.ctx.readiness(replay.workload.ns)
            if not observer.has_every_change or not replay.until(lambda: _has_caught_up(replay)):
                raise
        needed = f"the {counted(replay.floor or 1, 'Ready pod')} that it needs"
        if replay.fell_below_its_floor:
            raise Deviated(f"{replay.workload.title} fell below {needed}.", Symptom.BELOW_FLOOR)
        return f"{replay.workload.title} never fell below {needed}."


def _has_caught_up(replay: Replay) -> bool:
    """Tell whether the record of its Ready pods agrees with what the batch sees now."""
    track = replay.batch.ctx.readiness(replay.workload.ns).tracks[replay.workload.title]
    return track.points[-1]["ready"] == sum(map(objects.is_ready, replay.look().pods))


class DoesNotStall(Criterion):
    """What the trigger started can finish."""

    def write(self, draft: Draft) -> None:
        """Add nothing: an experiment's recovery check waits for that."""

    def judge(self, replay: Replay) -> None:
        if replay.stall:
            raise replay.stall


@dataclass(frozen=True)
class NewPodStarts(Criterion):
    """The pod that a `PodReplacement` asks for is created, and its containers start."""

    name: str
    limit: str = READY_LIMIT

    def write(self, draft: Draft) -> None:
        demand_new_pods(draft, self.name, self.limit)

    def judge(self, replay: Replay) -> str:
        assert replay.replacement
        if replay.replacement.refusal:
            raise Deviated(f"No pod was created: {replay.replacement.refusal}", Symptom.ADMISSION)
        if replay.replacement.pull_error:
            raise Deviated(
                "The workload's new pod could not start, although the node has its image.", advice=_USE_THE_CACHE
            )
        return "A new pod was created and ran."
