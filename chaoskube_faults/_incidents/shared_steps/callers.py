"""Judges a workload by what its callers get while pods move, and by what the callers of those get.

Real programs are asked, and so are the stand-ins that act out the fact `needs`.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress

from chaoskube_faults._kube import objects
from chaoskube_faults._kube.model import Workload, with_their_callers
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_shared import spans
from chaoskube_shared.spans import Span

from .draft import Draft
from .measuring import await_answers
from .parts import Criterion
from .replay import Deviated, Inconclusive, Proof, Replay, ReplayAlone
from .requests import ACTS_OUT_NEEDS, REPLAYED_PORT, ask, client_of, serves_within, start_asking
from .restarts import ASK_ONLY_THE_PROCESS, exit_of, kill_of
from .scenario import in_waves

_ROUTING_SECONDS = 3  # for the endpoints and kube-proxy to follow a pod
_SETTLING_SECONDS = 15  # for a program to elect a leader among the pods that are left
_WAIT_FOR_IT = "Have the program answer with an error and try again, in place of exiting."
_RECONNECT = "Have the program reconnect once the Service that it calls is back."
_SAY_HOW_MANY = "Roll out with maxUnavailable: 0, or annotate the workload with chaoskube-faults/at-least: PODS_NEEDED."
REAL_AT_ONCE = 6  # real programs and their clients take more CPU than stand-ins


def share_a_caller(one: Workload, other: Workload) -> bool:
    """Tell whether a request may pass through both, so that its failure could be either one's."""
    return not set(with_their_callers(one)).isdisjoint(with_their_callers(other))


def in_waves_of_callers(
    replays: list[Replay], disturbs: Callable[[Workload, Workload], bool], at_once: int | None = None
) -> list[list[Replay]]:
    """Split the replays so that no workload moves with one that really calls it. Callers move first."""
    real = [one for one in replays if one.may_call_others or _acts_out_needs(one) or _callers(one)]
    return in_waves((replay for replay in replays if replay not in real), disturbs, at_once) + in_waves(
        sorted(real, key=lambda replay: len(with_their_callers(replay.workload))),
        lambda one, other: disturbs(one, other) or share_a_caller(one, other),
        REAL_AT_ONCE,
    )


def callers_first(replays: list[Replay]) -> list[list[Replay]]:
    return in_waves_of_callers(replays, lambda one, other: False)


def is_asked(replay: Replay) -> bool:
    is_served = not replay.workload.is_job and REPLAYED_PORT in replay.look().workload.pod.annotations
    return is_served and not replay.runs_only_stand_ins


def _acts_out_needs(replay: Replay) -> bool:
    return {REPLAYED_PORT, ACTS_OUT_NEEDS} <= replay.look().workload.pod.annotations.keys()


def _callers(replay: Replay) -> list[Replay]:
    """Return the callers to ask. A real program gets nothing of use from a stand-in, so it is not asked for one."""
    callers = with_their_callers(replay.workload)[1:]
    present = (one for one in replay.batch.everyone if one.workload in callers)
    return [one for one in present if _acts_out_needs(one) or (is_asked(one) and not replay.runs_only_stand_ins)]


def _start_asking(replays: list[Replay]) -> list[Replay]:
    """Return those that answer. One that does not serve in a sandbox has that in its own finding."""
    asked = []
    for replay in replays:
        with suppress(Inconclusive):
            if any(map(objects.is_ready, replay.look().pods)):
                start_asking(replay)
                asked.append(replay)
    return asked


def _around_starts_and_stops(replay: Replay, slowest: float) -> list[Span]:
    """Return the times at which a request may be lost through how one of its pods starts or stops."""
    found = []
    for life in replay.lives:
        found.append(Span(life.stopping_since - slowest - 1, life.ended + _ROUTING_SECONDS))
        if life.created > replay.triggered_on:
            found.append(Span(life.running_since - 1, life.first_answer + _ROUTING_SECONDS))
    return spans.merged(span for span in found if span.began < math.inf)


def _failure_of(asked: Replay, moving: Replay, *, counts_starts_and_stops: bool) -> str | None:
    """Return how the requests to `asked` failed while the pods of `moving` moved."""
    try:
        ask(asked)
    except Deviated as failure:
        client = client_of(asked)
        assert client
        seen = client.trusted_summary(time.time(), asked.batch.ctx.run.faults)
        excused = [] if counts_starts_and_stops else _around_starts_and_stops(moving, seen.slowest or 0)
        if not all(
            any(one.began <= lost.began and lost.ended <= one.ended for one in excused) for lost in seen.outages
        ):
            return str(failure)
    return None


class CallersAreWatched(Criterion):
    """Notes which callers fail with the workload. One that restarts or stays down gets a verdict of its own.

    It comes before the criteria that can end the workload's replay, and never ends it.
    """

    def __init__(self, *, counts_starts_and_stops: bool) -> None:
        self._counts_starts_and_stops = counts_starts_and_stops

    def write(self, draft: Draft) -> None:
        """Add nothing: an experiment is about one workload."""

    def before_the_trigger(self, replay: Replay) -> None:
        replay.failed_callers, replay.doubt_of_callers = {}, None
        callers = _callers(replay)
        recovering = [one for one in callers if one.triggered_on and not one.stall]  # from their own turn
        replay.until(lambda: all(one.look().is_whole for one in recovering))
        replay.asked_callers = _start_asking([one for one in callers if one.look().is_whole])

    def judge(self, replay: Replay) -> None:
        if not replay.asked_callers:
            return
        if not replay.stall:
            replay.until(lambda: replay.look().is_whole)
        was_down = replay.fell_below_its_floor
        for caller in replay.asked_callers:
            try:
                if failure := _failure_of(
                    caller, replay, counts_starts_and_stops=self._counts_starts_and_stops or was_down
                ):
                    replay.failed_callers[caller.workload] = failure
            except Inconclusive as error:
                replay.doubt_of_callers = f"The workload's caller {caller.workload.title} could not be judged. {error}"
            if was_down:
                _judge_caller(caller, replay)


def _note_need(caller: Replay, down: Replay) -> None:
    needed = caller.workload.needs
    caller.failed_without.update(one.identity for one in needed if down.workload in caller.workload.behind(one))
    if caller.failed_without >= {one.identity for one in needed}:  # the fact names all, or it would deny the others
        own = caller.workload.ns
        names = (one.title if one.ns == own else f"{one.ns}/{one.title}" for one in needed)
        caller.measured["needs"] = ", ".join(names)


def _judge_caller(caller: Replay, down: Replay) -> None:
    if caller.workload in down.failed_callers:
        _note_need(caller, down)
    met = f"{down.workload.title}, which it calls, was down."
    is_back = not down.look().is_whole or serves_within(caller, caller.patience)
    kill = kill_of(caller, down.triggered_on)
    if restart := kill or exit_of(caller, down.triggered_on):
        advice = ASK_ONLY_THE_PROCESS if kill else _WAIT_FOR_IT
        proof = Proof("deviated", f"{restart} {met}", met, advice=advice, name="restarts-with-dependency")
        caller.batch.settle(caller, proof)
    elif not is_back:
        cause = f"The workload's requests still failed {caller.patience:.0f} s after {down.workload.title} was back."
        caller.batch.settle(
            caller, Proof("deviated", cause, met, advice=_RECONNECT, name="stays-down-after-dependency")
        )
    if is_back:
        caller.until(lambda: all(map(objects.is_ready, caller.look().pods)))


class CallersAreServed(Criterion):
    """No request failed that `CallersAreWatched` sent. The outage is the workload's, and not its callers'."""

    def write(self, draft: Draft) -> None:
        """Add nothing: an experiment is about one workload."""

    def judge(self, replay: Replay) -> None:
        for caller, failure in replay.failed_callers.items():
            cause = f"While the workload's pods were replaced, its caller {caller.title} lost requests: {failure}"
            raise Deviated(cause, Symptom.LOST_REQUESTS)
        if replay.doubt_of_callers:
            raise Inconclusive(replay.doubt_of_callers) if replay.is_alone else ReplayAlone


class ServesThroughout(Criterion):
    """A real program answers while its pods move. What a pod loses as it starts or stops is left to `rollout`."""

    def write(self, draft: Draft) -> None:
        """Add nothing: an experiment cannot tell which failures are those of a start or a stop."""

    def before_the_trigger(self, replay: Replay) -> None:
        if is_asked(replay):
            await_answers(replay)
            try:
                start_asking(replay)
            except Inconclusive as error:  # its other criteria may yet break it
                replay.doubt = str(error)

    def judge(self, replay: Replay) -> str | None:
        if not is_asked(replay) or replay.doubt:
            return None
        replay.until(lambda: replay.look().is_whole)
        try:
            failure = _failure_of(replay, replay, counts_starts_and_stops=False)
        except Inconclusive:
            if replay.is_alone:
                raise
            raise ReplayAlone from None
        if not failure:
            return f"{replay.held.removesuffix('.')}, and no request failed except while a pod started or stopped."
        if replay.has_company:
            raise ReplayAlone
        raise Deviated(failure, Symptom.LOST_REQUESTS)


def with_requests(*criteria: Criterion) -> list[Criterion]:
    """Return the criteria of a round that moves pods, among those that judge its requests and its callers'."""
    return [CallersAreWatched(counts_starts_and_stops=False), *criteria, ServesThroughout(), CallersAreServed()]


class ServesWithThePodsLeft(Criterion):
    """A real program and its callers still answer once a rollout is stuck, with the old pods that it has left."""

    def write(self, draft: Draft) -> None:
        """Add nothing: an experiment cannot tell which failures are those of a start or a stop."""

    def before_the_trigger(self, replay: Replay) -> None:
        replay.asked_callers = _start_asking([*filter(is_asked, [replay]), *_callers(replay)])

    def judge(self, replay: Replay) -> str | None:
        if not replay.asked_callers:
            return None
        replay.until(lambda: not any(map(objects.is_terminating, replay.look().pods)))
        for asked in replay.asked_callers:
            if serves_within(asked, _SETTLING_SECONDS):
                continue
            if not (failure := _failure_of(asked, replay, counts_starts_and_stops=True)):
                continue
            nearby = (one for one in replay.batch.everyone if one.workload.ns == asked.workload.ns and is_asked(one))
            if down := next((one for one in nearby if not any(map(objects.is_ready, one.look().pods))), None):
                raise Inconclusive(f"{failure}. It may need {down.workload.title}, which the incident took down too.")
            if asked is not replay:
                replay.failed_callers[asked.workload] = failure
            cause = f"Requests to {asked.workload.title} keep failing while the new pods wait: {failure}"
            raise Deviated(cause, Symptom.LOST_REQUESTS, _SAY_HOW_MANY)
        return f"{replay.held.removesuffix('.')}, and requests succeeded while its new pods waited."
