"""Measures the facts of a real program, from how its pods answer while they start and stop."""

import math
import threading
import time
from contextlib import suppress

from chaoskube_faults._faults import FaultError
from chaoskube_faults._kube import kube, objects
from chaoskube_faults._kube.model import Pod
from chaoskube_shared import traffic
from chaoskube_shared.spans import Span

from .lives import Life
from .replay import Replay
from .requests import BRIEF_REQUEST, address_of, client_of, replayed_service

_GLANCE_SECONDS = 0.25
_ANSWER_SECONDS = 1
_PRECISE_SECONDS = 2
_SURELY_IN_FLIGHT = 0.25  # at the client's rate, a request of this length is in flight when a pod stops


def watch_ports(replay: Replay) -> None:
    """From now on, note when each of its pods first answers, and when a pod that stops last does."""

    def watch() -> None:
        while replay in replay.batch.open:
            for life in replay.lives:
                is_changing = life.first_answer == math.inf or life.stopping_since < math.inf
                if is_changing and life.running_since < math.inf == life.ended:
                    asked_at = time.time()
                    if _answers(replay, life):
                        life.first_answer, life.last_answer = min(life.first_answer, time.time()), asked_at
                    elif life.first_answer == math.inf:
                        life.last_refusal = asked_at
            time.sleep(_GLANCE_SECONDS)

    def watch_while_it_exists() -> None:
        with suppress(FaultError):
            watch()

    if not replay.are_ports_watched and replayed_service(replay.workload):
        replay.are_ports_watched = True
        threading.Thread(target=watch_while_it_exists, daemon=True).start()


def await_answers(replay: Replay) -> None:
    """Wait until all its pods answer. Without a readiness probe, they are Ready before that."""
    watch_ports(replay)
    replay.until(lambda: all(life.first_answer < math.inf for life in replay.lives if life.stopping_since == math.inf))


def _answers(replay: Replay, life: Life) -> bool:
    """Ask one pod through the API server, which is all of a sandbox that the host can reach."""
    workload, api = replay.workload, replay.batch.ctx.api
    service, address = replayed_service(workload), address_of(workload)
    assert service
    port = service.target_of(service.main_port(workload.pod), workload.pod)
    name = f"{'https' if address.protocol == 'https' else 'http'}:{objects.name_of(life.pod)}:{port}"
    is_starting = life.stopping_since == math.inf
    try:
        reply = api.send("GET", f"{kube.PODS.at(workload.ns)}/{name}/proxy{address.path}", None, {}, _ANSWER_SECONDS)
    except api.transport_errors:
        return is_starting  # it took the request, and is slow. Of a pod that stops, the address may have gone.
    try:
        body = reply.read() if reply.status >= 400 else b""
    except api.transport_errors:
        body = b""
    finally:
        reply.close()
    if b"error trying to reach service" in body:
        return b"dial tcp" not in body  # or else it listens, and speaks another protocol
    is_from_the_api_server = b'"kind":"Status"' in body
    return not is_from_the_api_server and (reply.status < 500 or not is_starting)


def _start_of(replay: Replay, life: Life) -> Span | None:
    """Return the least and the most seconds that the container which serves took until it answered."""
    service = replayed_service(replay.workload)
    assert service
    name = service.serving_container(replay.workload.pod).name
    states = (status["state"] for status in objects.container_statuses(life.pod) if status["name"] == name)
    starts = [objects.epoch(one["startedAt"]) for state in states for one in state.values() if one.get("startedAt")]
    if not starts or not starts[0] <= life.first_answer < math.inf:  # it may have restarted since
        return None
    return Span(max(life.last_refusal - starts[0], 0), life.first_answer - starts[0])


def note_start(replay: Replay) -> Span | None:
    """Note the quickest start of a new pod. A busy kubelet reports a pod too late to time it, and that is left out."""
    new = (life for life in replay.lives if life.created > replay.triggered_on)
    starts = [start for life in new if (start := _start_of(replay, life))]
    quickest = min(starts, key=lambda start: start.ended, default=None)
    if quickest and quickest.seconds <= max(_PRECISE_SECONDS, quickest.began / 4):
        replay.measured["starts-in"] = f"{max(round(quickest.ended - 0.5), 1)}s"  # startedAt is rounded down
    return quickest


def note_facts(replay: Replay) -> None:
    """Note what a rollout has shown. A fact that it could not show is left out."""
    service, client = replayed_service(replay.workload), client_of(replay)
    if not service or not client:
        return
    note_start(replay)
    stopped = [life for life in replay.lives if life.has_stopped and life.stopping_since > replay.triggered_on]
    seen = client.summary(None, time.time())
    kinds = {kind.partition(" for ")[0] for kind in seen.failures}
    hook = service.serving_container(Pod(stopped[0].pod)).pre_stop_hook if stopped else None
    if hook and hook.is_pause_known and traffic.SERVER_ERROR not in kinds:  # an error is an answer, but no service
        seconds = min(life.last_answer - life.stopping_since for life in stopped) - hook.pause
        replay.measured["serves-after-sigterm"] = f"{max(math.floor(seconds), 0)}s"
    if client.rules.protocol == "tcp":
        return
    # The slowest answer of all may be the machine's doing, so this takes what is slow again and again.
    slowest = sorted(window.slowest for window in client.trust(()).windows if window.slowest is not None)
    longest = max(slowest[len(slowest) // 2] if slowest else 0, replay.workload.facts.longest_request or 0)
    if traffic.CUT in kinds:
        if not any(life.killed_after_its_grace for life in stopped):
            replay.measured["finishes-requests"] = "false"
    elif stopped and longest >= _SURELY_IN_FLIGHT and not kinds:
        replay.measured["finishes-requests"] = "true"
    if longest >= BRIEF_REQUEST:
        replay.measured["longest-request"] = f"{round(longest, 1):g}s"
