"""Finds the containers that restarted, and above all those that the kubelet killed because a probe failed."""

import math
import re
from typing import NamedTuple

from chaoskube_faults._kube import objects
from chaoskube_faults._kube.workloads import event_query
from chaoskube_faults.traffic._trust import BUSY

from .draft import Draft
from .machine import is_busy
from .measuring import note_start, watch_ports
from .parts import Criterion
from .replay import Deviated, Inconclusive, Replay, ReplayAlone
from .requests import replayed_service

_KILL = re.compile(r"Container (\S+) failed (liveness|startup) probe")
_LONGEST_START = 120
_TOO_BUSY = (
    "This machine was too busy to tell whether the container would also be killed on an idle one. Run the "
    "audit again with less load on the machine."
)
_WAIT_FOR_THE_START = "Give the container a startup probe that waits for longer than its start takes."
ASK_ONLY_THE_PROCESS = "Have the liveness probe ask only whether the process itself answers."


class Kill(NamedTuple):
    pod: str
    container: str
    probe: str

    def __str__(self) -> str:
        return f"The kubelet killed the container {self.container} of pod/{self.pod}, as its {self.probe} probe failed."


def kill_of(replay: Replay, since: float = 0) -> Kill | None:
    """Return a kill of one of its containers at or after that time."""
    uids = {life.pod["metadata"]["uid"] for life in replay.lives}
    for event in event_query(replay.workload.ns, reason="Killing").list(replay.batch.ctx.api):
        is_its_own = event["involvedObject"].get("uid") in uids and objects.last_seen(event) >= math.floor(since)
        if is_its_own and (match := _KILL.match(event["message"])):
            return Kill(event["involvedObject"]["name"], match[1], match[2])
    return None


def exit_of(replay: Replay, since: float) -> str | None:
    """Return a sentence on a container that exited at or after that time, and that the kubelet starts again."""
    for pod in replay.look().pods:
        for status in objects.container_statuses(pod):
            end = status.get("lastState", {}).get("terminated")
            if end and end.get("finishedAt") and objects.epoch(end["finishedAt"]) >= math.floor(since):
                return f"The container {status['name']} of {objects.title_of(pod)} exited with {end['exitCode']}."
    return None


def has_killing_probes(replay: Replay) -> bool:
    """Tell whether its pods in the twin have a probe that stands for the real program's."""
    return not replay.runs_only_stand_ins or replay.workload.facts.starts_in is not None


def require_no_kill_at_the_start(replay: Replay) -> None:
    """Raise if a probe has killed a container of a workload that does not serve. Measure a real start first."""
    if not has_killing_probes(replay) or not (kill := kill_of(replay)):
        return
    if replay.runs_only_stand_ins:
        raise Deviated(f"{kill} It had not started yet.", advice=_WAIT_FOR_THE_START, name="killed-while-starting")
    if not replayed_service(replay.workload) or not replay.workload.can_roll:
        raise Deviated(f"{kill} It never got Ready.", advice=_WAIT_FOR_THE_START, name="killed-by-probe")
    lasted, start = _seconds_until_killed(replay, kill), _start_without(replay, kill)
    if start is None:
        why = (
            "The workload does not serve without that probe either, so it may need something that the test "
            "cluster lacks."
        )
        raise Inconclusive(f"{kill} {why}")
    if start < lasted * BUSY and is_busy():
        raise Inconclusive(f"{kill} {_TOO_BUSY}")
    if start < lasted / 2:
        raise Deviated(f"{kill} It serves without that probe.", advice=ASK_ONLY_THE_PROCESS, name="killed-by-probe")
    cause = f"{kill} It had run for {lasted:.0f} s, and without that probe it serves after {start:.0f} s."
    raise Deviated(cause, advice=_WAIT_FOR_THE_START, name="killed-while-starting")


def _seconds_until_killed(replay: Replay, kill: Kill) -> float:
    statuses = (status for pod in replay.look().pods for status in objects.container_statuses(pod))
    ends = (status.get("lastState", {}).get("terminated") for status in statuses if status["name"] == kill.container)
    return min((objects.epoch(end["finishedAt"]) - objects.epoch(end["startedAt"]) for end in ends if end), default=0)


def _start_without(replay: Replay, kill: Kill) -> float | None:
    """Return the seconds for which it does not answer yet when no probe kills it, or None if it never does."""
    container = next(found for found in replay.workload.pod.all_containers if found.name == kill.container)
    replay.note_the_present()
    replay.change_pods({container.listed_in: [{"name": container.name, "livenessProbe": None, "startupProbe": None}]})
    for pod in replay.before.pods:  # a controller may wait for them to get Ready
        replay.delete(pod)
    watch_ports(replay)
    start = replay.until(lambda: note_start(replay), _LONGEST_START)
    return start.began if start else None


class NoProbeKills(Criterion):
    """No container is killed for a probe that fails."""

    def write(self, draft: Draft) -> None:
        """Add nothing: in an experiment, the workload's Ready pods show it."""

    def judge(self, replay: Replay) -> None:
        if not has_killing_probes(replay) or not (kill := kill_of(replay, replay.triggered_on)):
            return
        if not is_busy():
            raise Deviated(str(kill), advice=f"{_WAIT_FOR_THE_START} {ASK_ONLY_THE_PROCESS}", name="killed-by-probe")
        if not replay.is_alone:
            raise ReplayAlone
        raise Inconclusive(f"{kill} {_TOO_BUSY}")
