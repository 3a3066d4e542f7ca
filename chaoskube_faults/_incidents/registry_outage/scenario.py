"""The fault, triggers and criteria of `registry-outage`, and of its variants `private-image` and `rate-limit`."""

from collections.abc import Iterator
from dataclasses import dataclass

from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import pulls
from chaoskube_faults.registry.actions import fail_registry
from chaoskube_faults.registry.probes import pulls_finish_within
from chaoskube_shared.registry_rules import Failure

from ..shared_steps import registry
from ..shared_steps.callers import ServesWithThePodsLeft, callers_first
from ..shared_steps.criteria import KeepsItsFloor, NewPodStarts
from ..shared_steps.draft import CANARIES, Draft
from ..shared_steps.parts import Fault
from ..shared_steps.replay import REGISTRY, Inconclusive, Replay
from ..shared_steps.scenario import Round, Scenario, TwinNeeds
from ..shared_steps.triggers import PodReplacement

_OUR_ERROR = "503 Service Unavailable"


@dataclass(frozen=True)
class RegistryFails(Fault):
    failure: Failure

    def write(self, draft: Draft) -> None:
        registry.add_to_each_registry(draft, registry.images_of(draft), "break", fail_registry, failure=self.failure)

    def turns_in_experiment(self, draft: Draft) -> Iterator[None]:
        images, limit = registry.images_of(draft), registry.pull_limit(draft)
        for image in images:  # or else the verdict would hang on where the scheduler puts a pod
            registry.add_canary(draft, f"cache {image} on every node", image, cold=False)
        draft.do("wait for those pulls", pulls_finish_within, **CANARIES, limit=limit)
        self.write(draft)
        registry.add_proof_of_the_faults(draft, images, cold=False)
        yield

    def for_a_whole_batch(self) -> Values:
        return {"registry": REGISTRY, "repositories": []}

    def evidence(self, replay: Replay) -> str:
        if new := replay.replacement:
            if new.pod:
                return "The registry was failing while the workload's new pod started."
            if not new.pull_error or _OUR_ERROR not in new.pull_error:
                why = new.pull_error or new.refusal
                raise Inconclusive(f"The workload's new pod failed, but not because of the registry's outage: {why}")
            return new.pull_error
        if replay.stall:
            return (
                "The workload's rollout stalled before it needed the registry, so the registry's outage was not tested."
            )
        error = replay.until(lambda: next(filter(None, map(pulls.own_pull_error, replay.look().pods)), None))
        if not error or _OUR_ERROR not in error:
            raise Inconclusive(
                f"No pod of its rollout tried to pull from the failing registry. {replay.latest_warning}"
            )
        return error


def _scenario(name: str, what_happens: str, failure: Failure) -> Scenario:
    return Scenario(
        name=name,
        description=f"{what_happens} Pods are replaced where their images are cached, and then rolled out to "
        "images that no node has. The test checks that pods with cached images start, and that the "
        "workload keeps enough Ready pods.",
        rounds=[
            Round(
                fault=RegistryFails(failure),
                trigger=PodReplacement("replace the pods, with cached images"),
                criteria=[NewPodStarts("pods with cached images start")],
            ),
            Round(
                trigger=registry.Release(),
                criteria=[KeepsItsFloor(), ServesWithThePodsLeft()],
                applies=lambda draft: draft.can_restart,
                groups=callers_first,
            ),
        ],
        takes_jobs=True,
        twin=TwinNeeds(caches_images=True),
    )


REGISTRY_OUTAGE = _scenario(
    "registry-outage", "The image registry is down, and answers every pull with HTTP 503.", "server-error"
)
PRIVATE_IMAGE = _scenario(
    "private-image",
    "The image registry denies access, as if the images had become private: its token service answers HTTP 403.",
    "token-forbidden",
)
RATE_LIMIT = _scenario(
    "rate-limit", "The image registry has reached its rate limit, and answers pulls with HTTP 429.", "rate-limited"
)
