"""The trigger and criteria of `long-grace`. It has no fault: the pod's own grace period and hooks do the harm."""

import time

from chaoskube_faults._kube import Query, kube, objects, units
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_faults.termination.probes import no_overflowing_grace_periods, no_pods_stuck_terminating

from ..audited import DRAIN_PATIENCE
from ..shared_steps.draft import SELECTION, Draft
from ..shared_steps.parts import Criterion, NoFault, Trigger
from ..shared_steps.replay import Deviated, Inconclusive, Replay
from ..shared_steps.scenario import Round, Scenario, TwinNeeds
from ..shared_steps.triggers import add_replacement, replace_a_pod

_STAND_IN_PATIENCE = 25  # the twin makes a sleep that a drain would wait for last 10 s at most
_CLOCK_SLACK = 15
_MORE_THAN_CLOCKS_DIFFER = 365 * 24 * 3600  # an overflow moves a deadline by centuries


class PodStops(Trigger):
    def write(self, draft: Draft) -> None:
        add_replacement(draft)

    def pull(self, replay: Replay) -> None:
        if not (pod := replace_a_pod(replay).pod if replay.workload.is_job else replay.before.pods[0]):
            raise Inconclusive(f"The workload started no pod whose stop could be tested. {replay.latest_warning}")
        replay.triggered_at = time.monotonic()
        replay.delete(pod)
        replay.met = f"{objects.title_of(pod)} was deleted."
        # A busy kubelet begins late, and that time is not the pod's.
        killing = Query(
            kube.EVENTS, replay.workload.ns, fields=f"reason=Killing,involvedObject.uid={pod['metadata']['uid']}"
        )
        replay.until(lambda: _has_gone(replay) or killing.list(replay.batch.ctx.api))
        patience = _STAND_IN_PATIENCE if replay.runs_only_stand_ins else DRAIN_PATIENCE + _CLOCK_SLACK
        replay.until(lambda: _has_gone(replay) or _failed_kill(replay), patience)


def _has_gone(replay: Replay) -> bool:
    assert replay.deleted
    return all(pod["metadata"]["uid"] != replay.deleted["metadata"]["uid"] for pod in replay.batch.view.lists()[0])


def _failed_kill(replay: Replay) -> str | None:
    """Return the kubelet's complaint that its time to stop the pod was up as soon as it began."""
    assert replay.deleted
    uid, (_, warnings, *_) = replay.deleted["metadata"]["uid"], replay.batch.view.lists()
    about = (event for event in warnings if event["involvedObject"].get("uid") == uid)
    return next((event["message"] for event in about if event["reason"] == "FailedKillPod"), None)


class GracePeriodFits(Criterion):
    """The grace period does not overflow when Kubernetes turns it into nanoseconds."""

    def write(self, draft: Draft) -> None:
        draft.demand("its grace period does not overflow", no_overflowing_grace_periods, **SELECTION)

    def judge(self, replay: Replay) -> None:
        assert replay.deleted
        title, metadata = objects.title_of(replay.deleted), replay.deleted["metadata"]
        if complaint := _failed_kill(replay):
            raise Deviated(
                f"The kubelet could not stop {title} gracefully: FailedKillPod, {complaint}", Symptom.OVERFLOW
            )
        if deadline := metadata.get("deletionTimestamp"):
            asked, granted = metadata["deletionGracePeriodSeconds"], objects.epoch(deadline) - time.time()
            if asked - granted > _MORE_THAN_CLOCKS_DIFFER:
                cause = (
                    f"{title} does not get the grace period that it asks for: {asked} s overflows, and Kubernetes "
                    f"set its deadline to {deadline}."
                )
                raise Deviated(cause, Symptom.OVERFLOW)


class StopsInTime(Criterion):
    """The pod has gone before a drain would give up on it."""

    def write(self, draft: Draft) -> None:
        if not draft.workload.is_job:
            limit = draft.variable("stop_limit", f"{DRAIN_PATIENCE}s")
            draft.demand("its pod stops in time", no_pods_stuck_terminating, **SELECTION, limit=limit)

    def judge(self, replay: Replay) -> str:
        assert replay.deleted
        title = objects.title_of(replay.deleted)
        if not _has_gone(replay):
            raise Deviated(f"{title} was still Terminating when a drain would give up on it.", Symptom.TERMINATING)
        return f"{title} stopped in {units.format_seconds(time.monotonic() - replay.triggered_at)}."


LONG_GRACE = Scenario(
    name="long-grace",
    description="One of the workload's pods is stopped, with the grace period and preStop hooks of its manifest. "
    "The test checks that the grace period does not overflow, and that the pod is gone before a node "
    "drain would time out.",
    rounds=[Round(fault=NoFault(), trigger=PodStops(), criteria=[GracePeriodFits(), StopsInTime()])],
    takes_jobs=True,
    twin=TwinNeeds(keeps_long_stops=True, runs_proxies=False),
)
