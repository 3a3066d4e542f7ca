"""The requests that a replay sends to a workload, through the twin's copy of its Service."""

import threading
import time

from chaoskube_faults._faults import FaultError
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube.model import Service, Workload
from chaoskube_faults.traffic._client import Client
from chaoskube_faults.traffic._target import ServiceAddress, target_of
from chaoskube_faults.traffic.probes import requests_succeed

from .draft import NAMESPACE, Draft
from .replay import Deviated, Inconclusive, Replay, tag_of

# The twin's annotations on a pod that gets requests.
REPLAYED_PORT = "chaoskube-faults/replayed-port"
ROUTED_PATHS = "chaoskube-faults/routed-paths"  # those of Ingresses and HTTPRoutes
ACTS_OUT_NEEDS = "chaoskube-faults/acts-out-needs"
LONGEST_ACTED_REQUEST = 20
BRIEF_REQUEST = 0.1  # a shorter one is seldom in flight
FULL_RATE = 40  # so that a request of 300 ms is in flight on a kept connection whenever a pod stops
_SERVING_SECONDS = 2
_TIMEOUT, _REAL_TIMEOUT, _LONGEST_TIMEOUT = 5, 12, 60
_starting_clients = threading.Semaphore(4)  # more at once would starve those that run


def replayed_service(workload: Workload) -> Service | None:
    """Return the Service to which a replay sends requests. What a headless one loses depends on its clients."""
    called = (one for one in workload.services if not workload.is_only_scraped_through(one))
    found = (one for one in called if one.tcp_ports and not one.is_headless)
    return min(
        (one for one in found if one.target_of(one.main_port(workload.pod), workload.pod)),
        key=lambda one: (one.publishes_not_ready, one.name != workload.name),
        default=None,
    )


def address_of(workload: Workload) -> ServiceAddress:
    service = replayed_service(workload)
    assert service
    return target_of(service, workload.ns, workload.pod, None, None, None)


def acted_request_seconds(workload: Workload) -> float:
    """Return how long its stand-in takes to answer."""
    facts = workload.facts
    if facts.longest_request is None:
        return 0.5 if facts.finishes_requests is False else 0
    # A replay stops few pods, so a request must last long enough to be in flight at one of those stops.
    return 0 if facts.longest_request < BRIEF_REQUEST else min(max(facts.longest_request, 0.5), LONGEST_ACTED_REQUEST)


def start_asking(replay: Replay) -> None:
    try:
        with _starting_clients:
            ask(replay)
    except Deviated as failure:
        raise Inconclusive(
            f"The workload's requests failed even before the incident began: {str(failure).removesuffix('.')}. So the "
            "incident was not tested. Check the Service's targetPort and the pods' readiness probe, and run the audit "
            "again."
        ) from None


def ask(replay: Replay) -> str:
    """Judge the requests so far, and speak of the Service by the real one's name."""
    service, tag = replayed_service(replay.workload), tag_of(replay.workload)
    assert service
    arguments = _to_a_stand_in(replay.workload) if replay.runs_only_stand_ins else _to_a_program(replay)

    def write(draft: Draft) -> None:
        draft.expect("its requests succeed", requests_succeed, ns=NAMESPACE, service=tag, **arguments)

    try:
        return (replay.demand(write) or "").replace(tag, service.name)
    except Deviated as failure:
        raise Deviated(str(failure).replace(tag, service.name), failure.symptom) from None
    except FaultError as error:  # the client was not heard all the time, or the machine was too busy
        raise Inconclusive(str(error).replace(tag, service.name)) from None


def serves_within(replay: Replay, seconds: float) -> bool:
    """Wait for a stretch of time in which no request to it fails."""
    client = client_of(replay)
    assert client

    def is_serving() -> bool:
        began = time.time()
        client.await_word_of(ended := began + _SERVING_SECONDS)
        seen = client.summary(began, ended)
        return bool(seen.requests) and not seen.failed

    return replay.until(is_serving, seconds)


def client_of(replay: Replay) -> Client | None:
    subject = replay.workload.ns, f"service/{tag_of(replay.workload)}"
    clients = (observer for observer in replay.batch.ctx.run.observers if isinstance(observer, Client))
    return next((client for client in clients if client.subject == subject), None)


def _to_a_stand_in(workload: Workload) -> Values:
    arguments: Values = {"protocol": "http", "rate": min(max(4 * workload.replicas, 10), 50), "timeout": _TIMEOUT}
    if seconds := acted_request_seconds(workload):
        arguments["timeout"] += seconds
        if workload.facts.finishes_requests is not None:  # or else nothing says that it cuts kept connections off
            arguments |= {"connections": "both", "rate": max(arguments["rate"], FULL_RATE // 2)}
    return arguments


def _to_a_program(replay: Replay) -> Values:
    """Ask for what its users ask for, since a readiness path hides slow requests and lost dependencies."""
    facts, address = replay.workload.facts, address_of(replay.workload)
    usual = _TIMEOUT if replay.runs_own_servers else _REAL_TIMEOUT
    timeout = min(max(usual, (facts.longest_request or 0) + _TIMEOUT), _LONGEST_TIMEOUT)
    arguments: Values = {"rate": FULL_RATE, "timeout": timeout, "connections": "both"}
    routed = replay.look().workload.pod.annotations.get(ROUTED_PATHS, "").split()
    if address.protocol == "grpc":
        return arguments
    if address.protocol == "tcp" and not (facts.request or routed):
        return arguments | {"connections": "fresh"}
    arguments["protocol"] = "https" if address.protocol == "https" else "http"
    if facts.request:
        return arguments | {"method": facts.request.method, "path": facts.request.path}
    return arguments | {"other_paths": ["/", *routed]}
