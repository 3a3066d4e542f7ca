"""The fault, trigger and criteria of `slow-registry`, which `init` also knows as `slow-pull`."""

from collections.abc import Iterator
from dataclasses import replace

from chaoskube_faults._inputs.images import Image
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import Json, objects
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_faults.registry.actions import fail_registry, throttle_registry
from chaoskube_faults.registry.probes import pulls_finish_within
from chaoskube_shared.lines import REPOSITORY, Hit

from ..audited import COLD_PULL_SECONDS
from ..shared_steps import registry
from ..shared_steps.callers import ServesWithThePodsLeft, callers_first
from ..shared_steps.criteria import DoesNotStall, KeepsItsFloor, demand_new_pods
from ..shared_steps.draft import CANARIES, Draft
from ..shared_steps.parts import Criterion, Fault
from ..shared_steps.replay import Deviated, Inconclusive, Replay, release_of
from ..shared_steps.scenario import Round, Scenario, TwinNeeds
from ..shared_steps.triggers import add_rollout

_BANDWIDTH = "16KiB/s"  # at which the twin's releases take COLD_PULL_SECONDS, or longer


def _cold_images(draft: Draft) -> list[Image]:
    """Return the images that some node would have to download. There are none if every node may run the workload's."""
    own = registry.images_of(draft)
    if draft.canary:
        return [Image.parse(draft.canary)]
    return own if draft.workload.replicas < draft.workload.application.node_count else []


class RegistryIsSlow(Fault):
    def write(self, draft: Draft) -> None:
        if images := _cold_images(draft):
            bandwidth = draft.variable("bandwidth", "8Mbit/s")
            registry.add_to_each_registry(draft, images, "throttle", throttle_registry, bandwidth=bandwidth)
            return
        draft.notes.append(
            "Every node may run these images, so none would download their layers. The registry answers late instead. "
            "To throttle a download, name an unused image with --canary."
        )
        late = {"failure": "latency", "requests": "manifest", "delay": draft.variable("delay", "3s")}
        registry.add_to_each_registry(draft, registry.images_of(draft), "slow", fail_registry, **late)

    def turns_in_experiment(self, draft: Draft) -> Iterator[None]:
        self.write(draft)
        cold = _cold_images(draft)
        registry.add_proof_of_the_faults(draft, cold or registry.images_of(draft), cold=bool(cold))
        yield

    def for_a_whole_batch(self) -> Values:
        return {"repositories": "next/*", "bandwidth": _BANDWIDTH}

    def evidence(self, replay: Replay) -> str:
        if replay.stall:
            return "The workload's rollout stalled before it needed the registry, so the slow registry was not tested."
        if not replay.until(lambda: Hit(REPOSITORY, "", release_of(replay.workload)) in replay.batch.hits()):
            raise Inconclusive(f"No pod of its rollout began to pull. {replay.latest_warning}")
        return "The download of the workload's new image was throttled."


class SlowRelease(registry.Release):
    """Where a canary pulls the image that a node lacks, the workload itself needs only a restart."""

    def write(self, draft: Draft) -> None:
        if _cold_images(draft):
            add_rollout(draft, patience=registry.pull_limit(draft))
        else:
            super().write(draft)


class MeetsItsDeadline(Criterion):
    """The pull ends before the rollout's progress deadline."""

    def write(self, draft: Draft) -> None:
        if _cold_images(draft):
            draft.demand("a cold node pulls in time", pulls_finish_within, **CANARIES, limit=registry.pull_limit(draft))
        else:
            demand_new_pods(draft, "the rollout finishes", registry.pull_limit(draft))

    def judge(self, replay: Replay) -> None:
        def progress() -> Json:
            return objects.condition_of(replay.look().workload.raw, "Progressing")

        if (deadline := replay.workload.progress_deadline) >= COLD_PULL_SECONDS:
            return
        # The pull would outlast the deadline, so it is enough to see what the controller does at a nearer one.
        nearer = replay.look().workload.spec.get("minReadySeconds", 0) + 2
        if replay.workload.has_progress_deadline:
            replay.change({"spec": {"progressDeadlineSeconds": min(deadline, nearer)}})
            if replay.until(lambda: progress().get("reason") == "ProgressDeadlineExceeded"):
                cause = (
                    f"The workload's rollout failed, as a pull of {COLD_PULL_SECONDS} s outlasts its deadline "
                    f"of {deadline} s"
                )
                raise Deviated(f"{cause} (progressDeadlineSeconds): {progress()['message']}", Symptom.SLOW_PULL)
            raise Inconclusive(
                "The workload's controller did not say in time whether the rollout missed progressDeadlineSeconds. "
                "Run the audit again."
            )


SLOW_REGISTRY = Scenario(
    name="slow-registry",
    description="The image registry is slow while the workload is rolled out, and a node that lacks the image "
    "pulls it. The test checks that the rollout meets its progress deadline, and that enough pods "
    "stay Ready.",
    rounds=[
        Round(
            fault=RegistryIsSlow(),
            trigger=SlowRelease(),
            criteria=[DoesNotStall(), KeepsItsFloor(), MeetsItsDeadline(), ServesWithThePodsLeft()],
            groups=callers_first,
        )
    ],
    twin=TwinNeeds(publishes_releases=True, keeps_quotas=True),
)
SLOW_PULL = replace(SLOW_REGISTRY, name="slow-pull")
