"""An incident's scenario, from which both its experiment and its replay are derived."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NoReturn

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.toolkit import Document
from chaoskube_faults._kube.model import Workload
from chaoskube_faults.node.probes import nodes_healthy

from .criteria import KeepsItsFloor
from .draft import Draft
from .parts import Criterion, Fault, Trigger
from .replay import CONTROLS, SOUND_CONTROL, WEAK_CONTROL, Batch, Deviated, Inconclusive, Replay, ReplayAlone
from .starvation import sign_of_starvation


@dataclass(frozen=True, kw_only=True)
class Round:
    """A trigger and what must hold after it. A fault stays in force for the rounds that have none of their own."""

    fault: Fault | None = None
    trigger: Trigger
    criteria: Sequence[Criterion] = ()
    applies: Callable[[Draft], bool] = lambda draft: True
    groups: Callable[[list[Replay]], Iterable[Sequence[Replay]]] = lambda replays: [replays]  # a replay's order


@dataclass(frozen=True, kw_only=True)
class TwinNeeds:
    """What a replay needs of the copy of the workloads that it runs on."""

    caches_images: bool = False  # on every node
    publishes_releases: bool = False  # so that a new release can be pulled
    attaches_volumes: bool = False
    keeps_webhooks: bool = False
    keeps_long_stops: bool = False
    keeps_quotas: bool = False
    serves_requests: bool = False  # so stand-ins start, pause and stop as the manifests say
    runs_proxies: bool = True  # for its fault
    drains: bool = False
    has_zones: bool = False
    has_real_images: bool = False  # a proof sets this, if the user gave any


@dataclass(frozen=True, kw_only=True)
class Scenario:
    name: str
    description: str
    rounds: Sequence[Round]
    takes_jobs: bool = False
    twin: TwinNeeds = field(default_factory=TwinNeeds)

    def experiment(self, draft: Draft) -> Document:
        """Write the experiment for one workload. Every one judges that the workload and the nodes stay well."""
        workload = draft.workload
        if workload.is_job and not self.takes_jobs:
            raise Refused(
                f"The {self.name} incident is about pods that keep running, and {workload.title} has none. So it "
                "cannot be tested against that incident. Choose another incident or workload."
            )
        if workload.is_a_single_pod:
            raise Refused(
                f"A bare pod cannot be tested. An experiment would have to delete {workload.title}, and nothing "
                "creates it again. Run that pod from a Deployment, or choose another workload."
            )
        KeepsItsFloor().write(draft)
        for one in (one for one in self.rounds if one.applies(draft)):
            for _ in one.fault.turns_in_experiment(draft) if one.fault else [None]:
                one.trigger.write(draft)
                for criterion in one.criteria:
                    criterion.write(draft)
        draft.expect("the nodes are healthy", nodes_healthy)
        if not workload.replicas:
            draft.notes.append(f"{workload.title} wants no pod (it is scaled to zero). Scale it up before a run.")
        title = f"Test of {workload.title} in {workload.ns} against the {self.name} incident"
        return draft.finish(title, self.description)

    def replay(self, batch: Batch) -> None:
        """Put all workloads of a batch through the incident at once. Each gets a verdict from its own pods."""
        for criterion in (criterion for one in self.rounds for criterion in one.criteria):
            batch.each(criterion.before_the_fault)
        in_force = None
        for one in self.rounds:
            for fault in one.fault.turns_in_replay(batch) if one.fault else [in_force]:
                assert fault, "the first round has a fault"
                _replay_round(one, in_force := fault, batch)
        for replay in list(batch.open):
            batch.settle(replay, replay.without_deviation())


def in_waves(
    replays: Iterable[Replay], disturbs: Callable[[Workload, Workload], bool], at_once: int | None = None
) -> list[list[Replay]]:
    """Split the replays so that none runs at the same time as one that would disturb it."""
    waves: list[list[Replay]] = []
    for replay in replays:
        calm = (wave for wave in waves if not any(disturbs(replay.workload, other.workload) for other in wave))
        if wave := next((wave for wave in calm if len(wave) != at_once), None):
            wave.append(replay)
        else:
            waves.append([replay])
    return waves


def _replay_round(one: Round, fault: Fault, batch: Batch) -> None:
    groups = list(one.groups([replay for replay in batch.open if one.applies(replay.draft())]))
    for judged in groups:
        batch.pause_judging()
        real = [replay for replay in judged if replay in batch.open and not replay.runs_only_stand_ins]
        for replay in (replay for replay in real if replay.may_call_others):
            replay.has_company = any(other is not replay and other.workload.ns == replay.workload.ns for other in real)
        group = [*judged, *(batch.reopen_controls() if real else ())]
        batch.each(_await_recovery, [replay for replay in judged if replay.is_alone and one.trigger.can_repeat])
        for criterion in one.criteria:
            batch.each(criterion.before_the_trigger, group)
        batch.begin_judging(group)
        batch.each(partial(_meet, one, fault, groups), group)
        batch.stop_clients()


def _await_recovery(replay: Replay) -> None:
    if not replay.until(lambda: replay.look().is_whole):
        raise Inconclusive(
            "The incident had to be replayed again, and the workload's pods did not all get Ready for that. "
            f"{replay.latest_warning}"
        )


def _meet(one: Round, fault: Fault, groups: list[Sequence[Replay]], replay: Replay) -> None:
    replay.note_the_present()
    one.trigger.pull(replay)
    if (met := fault.evidence(replay)) is None:
        return
    replay.met = met or replay.met
    try:
        _judge(one, fault, replay)
    except ReplayAlone:
        replay.is_alone = True
        groups.append([replay])


def _judge(one: Round, fault: Fault, replay: Replay) -> None:
    try:
        for criterion in one.criteria:
            replay.held = criterion.judge(replay) or replay.held
    except Deviated:
        if not replay.stall:  # which no timing explains
            if not fault.takes_nodes_down and (sign := sign_of_starvation(replay)):
                _distrust(replay, sign, may_repeat=one.trigger.can_repeat)
            _distrust_if(
                replay, SOUND_CONTROL, "deviated", "a test server that is known to be sound failed beside it too"
            )
        raise
    if replay.workload.ns == CONTROLS:
        replay.batch.settle(replay, replay.without_deviation())
    _distrust_if(replay, WEAK_CONTROL, "held", "a test server beside it, built to lose requests, lost none either")


def _distrust_if(replay: Replay, name: str, wrong: str, why: str) -> None:
    """Withhold a real program's verdict if the control got the same one, which is known to be wrong."""
    if replay.runs_only_stand_ins or not (control := replay.batch.controls.get(name)):
        return
    if (proof := replay.until(lambda: control.proof)) and proof.verdict == wrong:
        _distrust(replay, why, may_repeat=True)


def _distrust(replay: Replay, why: str, *, may_repeat: bool) -> NoReturn:
    if may_repeat and not replay.is_alone:
        raise ReplayAlone
    raise Inconclusive(f"The measurement cannot be trusted: {why}. Run the audit again with less load on the machine.")
