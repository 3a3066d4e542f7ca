"""`rollout` for a change: the workloads run as the base had them, and the trigger applies their new manifests."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import TypedDict

from chaoskube_faults._kube import ApiError, Json, kube
from chaoskube_faults._kube.discovery import find_kind

from ..shared_steps.criteria import DoesNotStall
from ..shared_steps.draft import Draft
from ..shared_steps.parts import Criterion
from ..shared_steps.replay import Inconclusive, Replay
from ..shared_steps.scenario import Scenario
from ..shared_steps.stalls import await_rollout
from ..shared_steps.triggers import RELEASE, RollingUpdate, has_rolled_out, replace_a_pod
from .scenario import ROLLOUT


class Upgrade(TypedDict):
    """One workload's objects in the twin. The workload itself comes last."""

    before: list[Json]
    after: list[Json]
    floor: int  # after it
    judges_requests: bool  # or only whether it finishes, since any rollout of the old pods fails their callers


def scenario_of(upgrades: Mapping[str, Upgrade]) -> Scenario:
    (usual,) = ROLLOUT.rounds

    def judges_requests(draft: Draft) -> bool:
        return upgrades[draft.workload.key]["judges_requests"]

    trigger = _NewManifests(upgrades)
    whole = replace(usual, trigger=trigger, criteria=[_OldPodsRun(upgrades), *usual.criteria], applies=judges_requests)
    rest = replace(
        usual, fault=None, trigger=trigger, criteria=[DoesNotStall()], applies=lambda one: not judges_requests(one)
    )
    return replace(ROLLOUT, rounds=[whole, rest])


@dataclass
class _NewManifests(RollingUpdate):
    upgrades: Mapping[str, Upgrade]

    def pull(self, replay: Replay) -> None:
        if not (upgrade := self.upgrades.get(replay.workload.key)):  # it is a control
            super().pull(replay)
            return
        replay.floor = min(replay.floor or upgrade["floor"], upgrade["floor"])
        _apply_and_wait(replay, upgrade["after"])
        replay.met = "The workload was upgraded from the manifests of the --base commit."


@dataclass
class _OldPodsRun(Criterion):
    """A workload that gets the round again must go back to the base first."""

    upgrades: Mapping[str, Upgrade]

    def write(self, draft: Draft) -> None:
        """Add nothing: only a sandbox has the base."""

    def before_the_trigger(self, replay: Replay) -> None:
        if replay.is_alone and (upgrade := self.upgrades.get(replay.workload.key)):
            replay.note_the_present()
            _apply_and_wait(replay, upgrade["before"])
            if replay.stall:
                raise Inconclusive(
                    f"The workload could not be taken back to the --base commit, to try again. {replay.stall}"
                )


def _apply_and_wait(replay: Replay, items: list[Json]) -> None:
    *others, workload = copy.deepcopy(items)
    # The twin lacks some of what makes a real change replace the pods, such as their variables.
    metadata = workload["spec"]["template"].setdefault("metadata", {})
    metadata["annotations"] = metadata.get("annotations", {}) | {RELEASE: str(replay.triggered_at)}
    generation = [_apply(replay, item) for item in [*others, workload]][-1]["metadata"]["generation"]
    replay.until(lambda: replay.look().workload.raw["metadata"]["generation"] >= generation)
    if replay.look().workload.can_roll:
        await_rollout(replay, lambda: has_rolled_out(replay, generation))
    else:
        replace_a_pod(replay)


def _apply(replay: Replay, item: Json) -> Json:
    api = replay.batch.ctx.api
    path = find_kind(api, item).resource.at(replay.workload.ns, item["metadata"]["name"])
    try:
        return api.patch(path, item, kube.APPLY_PATCH, fieldManager="sandbox", force="true")
    except ApiError as error:
        if error.status != HTTPStatus.UNPROCESSABLE_ENTITY:
            raise
    stored: Json = api.request("PUT", path, item)  # an apply keeps defaults, which a strategy of another type forbids
    return stored
