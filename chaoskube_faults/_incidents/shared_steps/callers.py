"""Judges real programs by what their callers get while pods move, and by what the callers of those get."""

import math
import time
from collections.abc import Callable
from contextlib import suppress

from chaoskube_faults._kube import objects
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_shared import spans
from chaoskube_shared.spans import Span

from .draft import Draft
from .measuring import await_answers
from .parts import Criterion
from .replay import Deviated, Inconclusive, Proof, Replay, ReplayAlone
from .requests import REPLAYED_PORT, ask, client_of, start_asking
from .restarts import ASK_ONLY_THE_PROCESS, kill_of
from .scenario import in_waves

_ROUTING_SECONDS = 3  # for the endpoints and kube-proxy to follow a pod
_REAL_AT_ONCE = 6  # real programs and their clients take more CPU than stand-ins


def with_its_callers(workload: Workload) -> list[Workload]:
    """Return it, the workloads that call it, and those that call them."""
    found = [workload]
    for one in found:
        found += [caller for caller in one.callers if caller not in found]
    return found


def share_a_caller(one: Workload, other: Workload) -> bool:
    """Tell whether a request may pass through both, so that its failure could be either one's."""
    return not set(with_its_callers(one)).isdisjoint(with_its_callers(other))


def in_waves_of_callers(
    replays: list[Replay], disturbs: Callable[[Workload, Workload], bool], at_once: int | None = None
) -> list[list[Replay]]:
    """Split the replays so that a real program does not move with one that it calls. Callers move first."""
    real = [replay for replay in replays if not replay.runs_only_stand_ins]
    return in_waves((replay for replay in replays if replay not in real), disturbs, at_once) + in_waves(
        sorted(real, key=lambda replay: len(with_its_callers(replay.workload))),
        lambda one, other: disturbs(one, other) or share_a_caller(one, other),
        _REAL_AT_ONCE,
    )


def is_asked(replay: Replay) -> bool:
    is_served = not replay.workload.is_job and REPLAYED_PORT in replay.look().workload.pod.annotations
    return is_served and not replay.runs_only_stand_ins


def _callers(replay: Replay) -> list[Replay]:
    callers = [] if replay.runs_only_stand_ins else with_its_callers(replay.workload)[1:]
    return [one for one in replay.batch.everyone if one.workload in callers and is_asked(one)]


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
    """Notes which real callers fail with the workload. One that restarts for it gets a verdict of its own.

    It comes before the criteria that can end the workload's replay, and never ends it.
    """

    def __init__(self, *, counts_starts_and_stops: bool) -> None:
        self._counts_starts_and_stops = counts_starts_and_stops

    def write(self, draft: Draft) -> None:
        """Add nothing: an experiment is about one workload."""

    def before_the_trigger(self, replay: Replay) -> None:
        replay.asked_callers, replay.failed_callers, replay.doubt_of_callers = [], {}, None
        for caller in _callers(replay):
            with suppress(Inconclusive):  # one that does not serve in a sandbox has that in its own finding
                if caller.look().is_whole:
                    start_asking(caller)
                    replay.asked_callers.append(caller)

    def judge(self, replay: Replay) -> None:
        if not replay.asked_callers:
            return
        was_down = replay.fell_below_its_floor
        if not replay.stall:
            replay.until(lambda: replay.look().is_whole)
        for caller in replay.asked_callers:
            try:
                if failure := _failure_of(
                    caller, replay, counts_starts_and_stops=self._counts_starts_and_stops or was_down
                ):
                    replay.failed_callers[caller.workload] = failure
            except Inconclusive as error:
                replay.doubt_of_callers = f"Its caller {caller.workload.title} could not be judged. {error}"
                continue
            if was_down and failure:
                _judge_caller(caller, replay)


def _judge_caller(caller: Replay, down: Replay) -> None:
    needed = caller.workload.needs
    caller.failed_without.update(one.identity for one in needed if down.workload in caller.workload.behind(one))
    if caller.failed_without >= {one.identity for one in needed}:  # the fact names all, or it would deny the others
        own = caller.workload.ns
        names = (one.title if one.ns == own else f"{one.ns}/{one.title}" for one in needed)
        caller.measured["needs"] = ", ".join(names)
    if kill := kill_of(caller, down.triggered_on):
        met = f"{down.workload.title}, which it calls, was down."
        proof = Proof("deviated", f"{kill} {met}", met, advice=ASK_ONLY_THE_PROCESS, name="restarts-with-dependency")
        caller.batch.settle(caller, proof)
    caller.until(lambda: all(map(objects.is_ready, caller.look().pods)))


class CallersAreServed(Criterion):
    """No request failed that `CallersAreWatched` sent. The outage is the workload's, and not its callers'."""

    def write(self, draft: Draft) -> None:
        """Add nothing: an experiment is about one workload."""

    def judge(self, replay: Replay) -> None:
        for caller, failure in replay.failed_callers.items():
            cause = f"While its pods were replaced, its caller {caller.title} lost requests: {failure}"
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
            return f"{replay.held.removesuffix('.')}, and no request failed but for a pod's start or stop."
        if replay.has_company:
            raise ReplayAlone
        raise Deviated(failure, Symptom.LOST_REQUESTS)
