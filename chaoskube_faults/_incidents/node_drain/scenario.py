"""The fault and criteria of `node-drain`. The drain is both the fault and the everyday event."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import counted, listed
from chaoskube_faults._kube import ApiError, Json, Query, kube, objects
from chaoskube_faults._kube.model import Budget, Workload
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_faults.termination.probes import node_drains_within
from chaoskube_shared.replacement import evict

from ..shared_steps.callers import in_waves_of_callers, with_requests
from ..shared_steps.criteria import DoesNotStall, KeepsItsFloor
from ..shared_steps.draft import SELECTION, Draft
from ..shared_steps.neighbours import are_neighbours
from ..shared_steps.parts import Fault, Trigger
from ..shared_steps.replay import Batch, Deviated, Inconclusive, Replay, ReplayAlone, tag_of
from ..shared_steps.scenario import Round, Scenario, TwinNeeds
from ..shared_steps.stalls import await_or_stall
from ..shared_steps.triggers import add_drain

_REFUSING_EVICTION = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": ("false", "Cluster Autoscaler"),
    "karpenter.sh/do-not-disrupt": ("true", "Karpenter"),
    "karpenter.sh/do-not-evict": ("true", "Karpenter"),
}
_LEAVE_THE_NODE = (
    "Let the scheduler place the workload's pods: remove nodeName, and any toleration that covers a cordon."
)
_SPREAD_OVER_TIME = (
    "Give the workload at least two replicas, and a PodDisruptionBudget of its own with maxUnavailable: 1."
)
_RETRY_SECONDS = 1
_tainting = threading.Lock()


def _limit(draft: Draft) -> str:
    return draft.variable("drain_limit", f"{draft.workload.step_seconds * draft.workload.replicas}s")


class NodesAreDrained(Fault):
    def write(self, draft: Draft) -> None:
        if draft.workload.runs_on_every_node:
            raise Refused(f"A drain leaves the pods of {draft.workload.title} alone, so there is nothing to test.")
        add_drain(draft, patience=_limit(draft))

    def turns_in_replay(self, batch: Batch) -> Iterator[Fault]:
        yield self  # each workload has drains of its own


class DrainsFollowEachOther(Trigger):
    """In a replay, each node that has a pod of the workload is drained in turn, with no wait for replacements.

    The pace of one workload's drains must not set another's. So the cordon is a taint that all the others tolerate.
    """

    can_repeat = True

    def write(self, draft: Draft) -> None:
        """Add nothing: in an experiment, the fault is the drain."""

    def pull(self, replay: Replay) -> None:
        if not replay.until(lambda: all(one.look().is_whole for one in replay.neighbours)):
            raise Inconclusive(
                "The workload, or another that shares a budget or a node with it, did not recover in time, so no "
                "drain was tried. Run the audit again."
            )
        replay.was_refused_an_eviction = False
        nodes = sorted({pod["spec"]["nodeName"] for pod in replay.look().pods})
        for number, node in enumerate(nodes, 1):
            replay.met = f"Drains asked for the eviction of the workload's pods from {counted(number, 'node')}."
            with _cordoned(replay, node):
                _drain(replay, node)
            if replay.stall or replay.fell_below_its_floor:
                return
        for key, (value, autoscaler) in _REFUSING_EVICTION.items():
            if replay.workload.pod.annotations.get(key) == value:
                replay.doubt = (
                    f"kubectl can drain it, but its annotation {key} may stop {autoscaler} from doing so. "
                    f"The test cluster has no {autoscaler} to try that."
                )


def cordon_for(workload: Workload) -> Json:
    return {"key": f"chaoskube-faults/{tag_of(workload)}", "effect": "NoSchedule"}


@contextmanager
def _cordoned(replay: Replay, node: str) -> Iterator[None]:
    api, path, cordon = replay.batch.ctx.api, kube.NODES.at(name=node), cordon_for(replay.workload)

    def set_taints(*added: Json) -> None:
        with _tainting:
            others = [taint for taint in api.get(path)["spec"].get("taints", ()) if taint["key"] != cordon["key"]]
            api.patch(path, {"spec": {"taints": [*others, *added]}})

    set_taints(cordon)
    try:
        yield
    finally:
        set_taints()


def _drain(replay: Replay, node: str) -> None:
    """Evict its pods from the node. As kubectl does, keep asking for as long as the API server refuses."""

    def on_the_node() -> list[Json]:
        pods = replay.look().pods
        return [pod for pod in pods if pod["spec"].get("nodeName") == node and not objects.is_terminating(pod)]

    left, refusal, asked_at = on_the_node(), None, 0.0
    known = {pod["metadata"]["uid"] for pod in replay.look().pods}

    def is_empty() -> bool:
        nonlocal refusal, asked_at
        if time.monotonic() - asked_at >= _RETRY_SECONDS:
            while left and not (refusal := _evict(replay, left[0])):
                left.pop(0)
            replay.was_refused_an_eviction |= bool(refusal)
            asked_at = time.monotonic()
        return not left

    def is_seen_to_be_empty() -> bool:
        """A late watch would show the workload as whole, and so as having recovered."""
        return is_empty() and not any(pod["metadata"]["uid"] in evicted for pod in on_the_node())

    evicted = {pod["metadata"]["uid"] for pod in left}
    stall = await_or_stall(replay, is_seen_to_be_empty)
    if not stall and _may_come_back(replay):
        replay.until(lambda: sum(map(_has_a_node, replay.look().pods)) >= replay.workload.replicas)
    if stall and left:
        refused = f"The drain of {node} cannot finish: {objects.title_of(left[0])} is not evicted. {refusal}."
        cause = " ".join(filter(None, [refused, *_complaints_of_budgets(replay), stall.cause]))
        replay.stall = Deviated(cause, Symptom.BUDGET, stall.advice, stall.name)
    elif back := [objects.title_of(pod) for pod in on_the_node() if pod["metadata"]["uid"] not in known]:
        cause = f"The drain does not empty {node}: {listed(back, 2)} came back to it in spite of the cordon."
        replay.stall = Deviated(cause, advice=_LEAVE_THE_NODE)


def _may_come_back(replay: Replay) -> bool:
    tolerations = replay.look().workload.pod.spec.get("tolerations", ())
    return any(found.get("key") == cordon_for(replay.workload)["key"] for found in tolerations)


def _has_a_node(pod: Json) -> bool:
    return "nodeName" in pod["spec"] and not objects.is_terminating(pod)


def _evict(replay: Replay, pod: Json) -> str | None:
    """Return the API server's refusal, if there is one."""
    try:
        return evict(replay.batch.ctx.api, pod, as_written=True)
    except ApiError as error:  # such as for a pod under two budgets
        return str(error)


def _complaints_of_budgets(replay: Replay) -> Iterator[str]:
    for budget in map(Budget, Query(kube.BUDGETS, replay.workload.ns).list(replay.batch.ctx.api)):
        message = objects.condition_of(budget.raw, "DisruptionAllowed").get("message")
        if message and budget.covers(replay.workload.pod.labels):
            yield f"{budget.title} says: {message}."


class KeepsItsFloorInDrains(KeepsItsFloor):
    def judge(self, replay: Replay) -> str | None:
        try:
            held = super().judge(replay)
        except Deviated as failure:
            raise Deviated(str(failure), advice=_SPREAD_OVER_TIME) from None
        if replay.was_refused_an_eviction or replay.doubt:
            return held
        # All its pods went unhindered, so only the slow pace of the drains let replacements get Ready in between.
        if not replay.is_alone:
            raise ReplayAlone
        raise Inconclusive(
            "The drains ran so slowly that each new pod was Ready before the next began, so it is not known whether "
            "quick drains take the workload down. Run the audit again with less load on the machine."
        )


class DrainFinishes(DoesNotStall):
    def write(self, draft: Draft) -> None:
        draft.demand(
            "its pods have left the node", node_drains_within, name="${node}", limit=_limit(draft), **SELECTION
        )


NODE_DRAIN = Scenario(
    name="node-drain",
    description="The nodes that run the workload's pods are drained, as in a cluster upgrade. The test checks "
    "that each drain finishes, and that the workload keeps enough Ready pods.",
    rounds=[
        Round(
            fault=NodesAreDrained(),
            trigger=DrainsFollowEachOther(),
            criteria=with_requests(DrainFinishes(), KeepsItsFloorInDrains()),
            groups=lambda replays: in_waves_of_callers(replays, are_neighbours),
        )
    ],
    twin=TwinNeeds(drains=True, runs_proxies=False, keeps_quotas=True),
)
