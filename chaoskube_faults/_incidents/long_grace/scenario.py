"""The trigger and criteria of `long-grace`. It has no fault: the pod's own grace period and hooks do the harm."""

import time

from chaoskube_faults._kube import objects, units
from chaoskube_faults._kube.model import Container, Pod, Workload
from chaoskube_faults.termination._overflow import explain, overflows
from chaoskube_faults.termination.probes import no_overflowing_grace_periods, no_pods_stuck_terminating

from ..shared_steps.draft import SELECTION, Draft
from ..shared_steps.parts import Criterion, NoFault, Trigger
from ..shared_steps.replay import STOPS_FASTER_BY, Deviated, Inconclusive, Replay
from ..shared_steps.scenario import Round, Scenario, TwinNeeds
from ..shared_steps.triggers import add_replacement, replace_a_pod

DRAIN_PATIENCE = 600  # Cluster Autoscaler's --max-graceful-termination-sec


def longest_hook(workload: Workload) -> tuple[float, Container]:
    return max(((found.pre_stop_seconds or 0, found) for found in workload.pod.containers), key=lambda hook: hook[0])


class PodStops(Trigger):
    def write(self, draft: Draft) -> None:
        add_replacement(draft)

    def pull(self, replay: Replay) -> None:
        if not (pod := replace_a_pod(replay).pod if replay.workload.is_job else replay.before.pods[0]):
            raise Inconclusive(f"It got no pod. {replay.latest_warning}")
        replay.triggered_at = time.monotonic()
        replay.delete(pod)
        replay.met = f"{objects.title_of(pod)} was deleted. Its hooks' sleeps ran {STOPS_FASTER_BY} times faster."


class GracePeriodFits(Criterion):
    """The grace period does not overflow when Kubernetes turns it into nanoseconds."""

    def write(self, draft: Draft) -> None:
        draft.demand("its grace period does not overflow", no_overflowing_grace_periods, **SELECTION)

    def judge(self, replay: Replay) -> None:
        assert replay.deleted
        if overflows(grace := Pod(replay.deleted).grace_seconds):
            replay.met = f"The API server stored {objects.title_of(replay.deleted)} with that value."
            raise Deviated(explain(grace))


class StopsInTime(Criterion):
    """The pod has gone before a drain would give up on it."""

    def write(self, draft: Draft) -> None:
        if not draft.workload.is_job:
            limit = draft.variable("stop_limit", f"{DRAIN_PATIENCE}s")
            draft.demand("its pod stops in time", no_pods_stuck_terminating, **SELECTION, limit=limit)

    def judge(self, replay: Replay) -> str:
        assert replay.deleted
        uid, title = replay.deleted["metadata"]["uid"], objects.title_of(replay.deleted)
        # A sleep that was shortened is judged by a patience that is shortened alike. A real process gets all of it.
        is_sleep = min(longest_hook(replay.workload)[0], replay.workload.pod.grace_seconds) > DRAIN_PATIENCE
        patience = DRAIN_PATIENCE / STOPS_FASTER_BY if is_sleep else DRAIN_PATIENCE + 10
        if not replay.until(lambda: all(pod["metadata"]["uid"] != uid for pod in replay.look().pods), patience):
            raise Deviated(f"{title} was still Terminating after a drain's {DRAIN_PATIENCE} s.")
        return f"{title} stopped in {units.format_seconds(time.monotonic() - replay.triggered_at)}."


LONG_GRACE = Scenario(
    name="long-grace",
    description="A pod is replaced, with its own grace period and hooks.",
    rounds=[Round(fault=NoFault(), trigger=PodStops(), criteria=[GracePeriodFits(), StopsInTime()])],
    takes_jobs=True,
    twin=TwinNeeds(keeps_long_stops=True),
)
