"""The faults, triggers and criteria of `slow-volume`: a new replica asks for volumes, and then a pod moves.

Moving a pod takes a drain, which the storage family's role does not allow. So `init` writes that round only if it is
asked for all that the audit replays.
"""

from collections.abc import Iterator

from chaoskube_faults._inputs import Missing
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import Json, kube, objects
from chaoskube_faults._kube.model import Workload
from chaoskube_faults.storage._classes import class_among, is_retained, refuse_if_retained
from chaoskube_faults.storage.actions import delay_attachment, delay_provisioning, start_volume_canary
from chaoskube_faults.storage.probes import claims_bound_within, no_scale_up, no_scale_up_exposure

from ..shared_steps.callers import in_waves_of_callers, with_requests
from ..shared_steps.criteria import DoesNotStall, KeepsItsFloor, demand_new_pods
from ..shared_steps.draft import CANARIES, NAMESPACE, SELECTION, Draft
from ..shared_steps.neighbours import are_placed_together
from ..shared_steps.parts import Criterion, Fault, Trigger
from ..shared_steps.replay import Inconclusive, Replay, preferring
from ..shared_steps.scenario import Round, Scenario, TwinNeeds
from ..shared_steps.stalls import await_rollout
from ..shared_steps.triggers import add_drain, add_rollout

_REPLAYED_DELAY = 3


def _delay(draft: Draft) -> str:
    return draft.variable("delay", "7s")


def _limit(draft: Draft) -> str:
    return draft.variable("bind_limit", f"{draft.workload.progress_deadline}s")


def _classes_of(workload: Workload) -> list[Json | None]:
    classes = workload.application.items_of(kube.STORAGE_CLASSES)
    return [class_among(classes, spec) for spec in workload.claim_specs]


def _needs_a_canary(draft: Draft) -> bool:
    """Tell whether to write the first round. Beside the second, it is left out where a canary cannot be had."""
    classes = _classes_of(draft.workload)
    return not draft.as_audited or (bool(classes) and not any(map(is_retained, classes)))


class ProvisioningIsLate(Fault):
    def write(self, draft: Draft) -> None:
        held = {"ns": NAMESPACE} if draft.workload.pod.ephemeral_claim_templates else CANARIES
        draft.do("hold the provisioning", delay_provisioning, **held, delay=_delay(draft))

    def turns_in_experiment(self, draft: Draft) -> Iterator[None]:
        if not draft.workload.claim_specs:
            raise Missing(f"No workload with a volume claim matches {draft.workload.selector} in {draft.workload.ns}")
        for storage_class in _classes_of(draft.workload):
            refuse_if_retained(storage_class)
        return super().turns_in_experiment(draft)

    def for_a_whole_batch(self) -> Values:
        return {"label_selector": "", "delay": _REPLAYED_DELAY}


class NewReplica(Trigger):
    """A canary stands for a new replica, since a real one's volume would stay."""

    def write(self, draft: Draft) -> None:
        draft.do("ask for a new replica's volumes", start_volume_canary, **SELECTION)
        if draft.workload.pod.ephemeral_claim_templates:  # each new pod waits too
            add_rollout(draft)


class VolumesComeInTime(Criterion):
    def write(self, draft: Draft) -> None:
        draft.expect("no node was added", no_scale_up, ns=NAMESPACE)
        delay = draft.variable("scale_up_delay", "0s")
        draft.do("see whether a pod is exposed to a scale-up", no_scale_up_exposure, **CANARIES, scale_up_delay=delay)
        draft.demand("the volumes come in time", claims_bound_within, **CANARIES, limit=_limit(draft))


class AttachmentIsLate(Fault):
    def write(self, draft: Draft) -> None:
        draft.do("make volumes attach late", delay_attachment, ns=NAMESPACE, delay=_delay(draft))

    def for_a_whole_batch(self) -> Values:
        return {"delay": _REPLAYED_DELAY}

    def evidence(self, replay: Replay) -> str:
        if not (pod := _moved_pod(replay)):
            return "The replay tried to move one of the workload's pods to another node."
        name, node = objects.name_of(pod), pod["spec"]["nodeName"]
        if node == _first_to_go(replay)["spec"]["nodeName"]:
            return f"The scheduler allows pod/{name} only on {node}, where it was."
        shared = [claim.name for claim in replay.workload.shared_claims]

        def held_claim() -> str | None:
            hits = (hit.name for hit in replay.batch.hits() if hit.ns == replay.workload.ns)
            return next((claim for claim in hits if name in claim or claim in shared), None)

        if own := replay.until(held_claim, 3):
            return f"The volume of the PersistentVolumeClaim {own} came {_REPLAYED_DELAY} s late."
        if not shared:  # a shared volume may be on that node already
            raise Inconclusive(
                "The replay did not manage to delay a volume of the workload's new pod. Run the audit again."
            )
        return f"pod/{name} started on another node."


class PodMoves(Trigger):
    """A pod must go to another node. In a replay, it is the first new pod of a rollout."""

    def write(self, draft: Draft) -> None:
        add_drain(draft)

    def pull(self, replay: Replay) -> None:
        first = _first_to_go(replay)
        used = {pod["spec"]["nodeName"] for pod in replay.before.pods}
        nodes = map(objects.name_of, replay.batch.ctx.ready_nodes(EVERYTHING))
        elsewhere = sorted(nodes, key=lambda node: (node == first["spec"]["nodeName"], node in used))
        replay.change_pods({"affinity": {"nodeAffinity": preferring(elsewhere)}})
        if not replay.workload.can_roll:
            replay.until(lambda: replay.look().workload.is_observed)
            replay.delete(first)
        await_rollout(replay, lambda: _moved_pod(replay) or replay.fell_below_its_floor)


def _first_to_go(replay: Replay) -> Json:
    return max(replay.before.pods, key=lambda pod: (len(objects.name_of(pod)), objects.name_of(pod)))


def _moved_pod(replay: Replay) -> Json | None:
    return next(filter(objects.is_ready, replay.new_pods()), None)


class PodComesBack(DoesNotStall):
    def write(self, draft: Draft) -> None:
        demand_new_pods(draft, "its pods come back", _limit(draft))


SLOW_VOLUME = Scenario(
    name="slow-volume",
    description="Persistent volumes are provisioned or attached late, while a pod needs one. The test checks that "
    "the pod starts in the end, and that the workload keeps enough Ready pods.",
    rounds=[
        Round(
            fault=ProvisioningIsLate(),
            trigger=NewReplica(),
            criteria=[VolumesComeInTime()],
            applies=_needs_a_canary,
            groups=lambda replays: [],  # a canary would show the sandbox's provisioner, and nothing of the workload
        ),
        Round(
            fault=AttachmentIsLate(),
            trigger=PodMoves(),
            criteria=with_requests(PodComesBack(), KeepsItsFloor()),
            applies=lambda draft: draft.as_audited,
            groups=lambda replays: in_waves_of_callers(replays, are_placed_together),
        ),
    ],
    twin=TwinNeeds(attaches_volumes=True, keeps_quotas=True),
)
