"""The fault and criteria of `zone-outage`. The twin fills the first zone first, so its loss is the worst for all."""

from collections.abc import Iterator

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import counted, listed
from chaoskube_faults._kube import Json, Query, kube, objects
from chaoskube_faults._kube.model.zones import USUAL_ZONES
from chaoskube_faults.node._silence import LATEST_NOTICE, silencing_policy

from ..shared_steps.criteria import KeepsItsFloor
from ..shared_steps.draft import Draft
from ..shared_steps.parts import Fault, Trigger
from ..shared_steps.replay import Batch, Deviated, Inconclusive, Replay
from ..shared_steps.scenario import Round, Scenario, TwinNeeds

_SPREAD_IT = (
    "Spread the workload's pods over the zones, with enough replicas that the other zones keep the pods it needs."
)


def falls_silent(number: int) -> bool:
    """Tell whether the sandbox's node of that number is in the first zone. The nodes are dealt out in turn."""
    return number % USUAL_ZONES == 1


def _silent_nodes(batch: Batch) -> list[str]:
    names = map(objects.name_of, Query(kube.NODES).list(batch.ctx.api))
    return [name for name in names if falls_silent(int(name.removeprefix("node-")))]


class ZoneFallsSilent(Fault):
    takes_nodes_down = True

    def write(self, draft: Draft) -> None:
        raise Refused(
            "An experiment may cut only one node off from the cluster. To replay the loss of a zone, use audit --prove."
        )

    def turns_in_replay(self, batch: Batch) -> Iterator[Fault]:
        for node in _silent_nodes(batch):  # the sandbox goes afterwards, so nothing has to undo this
            metadata = {"name": f"silence-{node}"}
            binding = {"policyName": metadata["name"], "validationActions": ["Deny"]}
            batch.ctx.api.create(kube.POLICIES, {"metadata": metadata, "spec": silencing_policy(node, "silence")})
            batch.ctx.api.create(kube.POLICY_BINDINGS, {"metadata": metadata, "spec": binding})
        yield self


class KubernetesNotices(Trigger):
    def write(self, draft: Draft) -> None:
        """Add nothing: the fault is the whole event."""

    def pull(self, replay: Replay) -> None:
        nodes = _silent_nodes(replay.batch)

        def pods_there() -> list[Json]:
            return [pod for pod in replay.look().pods if pod["spec"].get("nodeName") in nodes]

        if not (lost := len(pods_there())):
            raise Inconclusive(
                "None of the workload's pods ran in the zone that the replay cuts off, so nothing was tested."
            )
        if not replay.until(lambda: not any(map(objects.is_ready, pods_there())), 2 * LATEST_NOTICE):
            raise Inconclusive(
                f"Kubernetes did not notice in time that the workload's pods on {listed(nodes, 3)} were cut off. Run "
                "the audit again."
            )
        replay.met = f"A zone that ran {counted(lost, 'pod')} of the workload was cut off from the cluster."
        replay.until(lambda: _ready_by_the_observer(replay) <= len(replay.before.pods) - lost)


def _ready_by_the_observer(replay: Replay) -> int:
    return replay.batch.ctx.readiness(replay.workload.ns).tracks[replay.workload.title].points[-1]["ready"]


class OtherZonesKeepItsFloor(KeepsItsFloor):
    def judge(self, replay: Replay) -> str | None:
        try:
            return super().judge(replay)
        except Deviated as failure:
            raise Deviated(str(failure), advice=_SPREAD_IT) from None


ZONE_OUTAGE = Scenario(
    name="zone-outage",
    description="All nodes of one zone lose contact with the cluster. The test checks that the workload keeps "
    "enough Ready pods in the other zones.",
    rounds=[Round(fault=ZoneFallsSilent(), trigger=KubernetesNotices(), criteria=[OtherZonesKeepItsFloor()])],
    twin=TwinNeeds(has_zones=True, runs_proxies=False),
)
