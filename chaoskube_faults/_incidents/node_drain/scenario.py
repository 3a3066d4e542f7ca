"""The fault and criteria of `node-drain`. The drain is both the fault and the everyday event."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._inputs.selectors import EVERYTHING, LabelSelector
from chaoskube_faults._kube import Json, objects
from chaoskube_faults._kube.model import Workload
from chaoskube_faults.actions import lift_faults
from chaoskube_faults.termination.probes import node_drains_within

from ..shared_steps.criteria import KeepsItsFloor
from ..shared_steps.draft import SELECTION, Draft
from ..shared_steps.parts import Criterion, Fault
from ..shared_steps.replay import Batch, Deviated, Inconclusive, Replay
from ..shared_steps.scenario import Round, Scenario
from ..shared_steps.triggers import add_drain

_STILL_SECONDS = 5  # with no pod starting or stopping for this long, a drain will not move again
_LONGEST_DRAIN = 300


def field_that_spreads(workload: Workload) -> str | None:
    """Return the field that keeps one node from having all its pods."""

    def picks_itself(rule: Json) -> bool:
        return "labelSelector" in rule and LabelSelector.from_api(rule["labelSelector"]).matches(workload.pod.labels)

    path = ["affinity", "podAntiAffinity", "requiredDuringSchedulingIgnoredDuringExecution"]
    if any(map(picks_itself, objects.field_at(workload.pod.spec, path) or ())):
        return "affinity.podAntiAffinity"
    for rule in workload.pod.spec.get("topologySpreadConstraints", ()):
        # A cordoned node still counts as a place, unless taints are honoured.
        is_hard = rule.get("whenUnsatisfiable") == "DoNotSchedule" and rule.get("nodeTaintsPolicy") != "Honor"
        if is_hard and rule.get("maxSkew", 1) < workload.replicas and picks_itself(rule):
            return "topologySpreadConstraints"
    return None


def _limit(draft: Draft) -> str:
    return draft.variable("drain_limit", f"{draft.workload.step_seconds * draft.workload.replicas}s")


def _pods_on(node: str, replay: Replay) -> list[Json]:
    return [pod for pod in replay.look().pods if pod["spec"].get("nodeName") == node]


class NodesAreDrained(Fault):
    """An experiment drains the workload's pods from one node, and a replay drains every node in turn."""

    def write(self, draft: Draft) -> None:
        if draft.workload.runs_on_every_node:
            raise Refused(f"A drain leaves the pods of {draft.workload.title} alone.")
        add_drain(draft, patience=_limit(draft))

    def turns_in_replay(self, batch: Batch) -> Iterator[Fault]:
        evicted: Counter[Replay] = Counter()
        all_on_one_node: set[Replay] = set()
        batch.begin_judging(batch.open)
        for node in map(objects.name_of, batch.ctx.ready_nodes(EVERYTHING)):
            batch.each(_await_return)
            here = Counter({replay: len(_pods_on(node, replay)) for replay in batch.open})
            evicted += here
            all_on_one_node |= {replay for replay in here if here[replay] == replay.workload.replicas}
            if here.total():
                batch.inject(self.write, name=node, ns=None, label_selector="", patience=0)
                yield _Drained(node, _await_drain(batch, node), evicted)
                batch.call(lift_faults)
        batch.each(_doubt_luck, [replay for replay in batch.open if replay not in all_on_one_node])


@dataclass
class _Drained(NodesAreDrained):
    node: str
    has_ended: bool
    evicted: Counter[Replay]

    def evidence(self, replay: Replay) -> str:
        left = _pods_on(self.node, replay)
        if left and not self.has_ended:
            raise Inconclusive(f"The drain of {self.node} was still under way after {_LONGEST_DRAIN} s.")
        replay.stalled_because = f"{objects.title_of(left[0])} is not evicted from {self.node}" if left else None
        return f"Drains asked for the eviction of {counted(self.evicted[replay], 'pod')} of it."


def _await_return(replay: Replay) -> None:
    if not replay.until(lambda: replay.look().is_whole):
        raise Inconclusive(f"It did not come back between two drains. {replay.latest_warning}")


def _await_drain(batch: Batch, node: str) -> bool:
    """Wait until the node is empty or nothing moves any more. Return False if neither happened in time."""
    moved_at = time.monotonic()

    def is_over() -> bool:
        nonlocal moved_at
        placed = [pod for replay in batch.everyone for pod in replay.look().pods if "nodeName" in pod["spec"]]
        if not all(map(objects.is_ready, placed)):
            moved_at = time.monotonic()
        return not any(_pods_on(node, one) for one in batch.open) or time.monotonic() - moved_at > _STILL_SECONDS

    return batch.until(is_over, _LONGEST_DRAIN)


def _doubt_luck(replay: Replay) -> None:
    if not (replay.workload.pods_kept_by_budgets or field_that_spreads(replay.workload)):
        raise Inconclusive("Its pods happened never to share a node, and nothing keeps them from that.")


class DrainFinishes(Criterion):
    def write(self, draft: Draft) -> None:
        draft.demand(
            "its pods have left the node", node_drains_within, name="${node}", limit=_limit(draft), **SELECTION
        )

    def judge(self, replay: Replay) -> None:
        if replay.stalled_because:
            replay.met = f"{' and '.join(budget.title for budget in replay.workload.budgets)} refused the eviction."
            raise Deviated(f"The drain cannot finish: {replay.stalled_because}.")


NODE_DRAIN = Scenario(
    name="node-drain",
    description="The workload's pods are drained from a node.",
    rounds=[Round(fault=NodesAreDrained(), trigger=None, criteria=[KeepsItsFloor(), DrainFinishes()])],
)
