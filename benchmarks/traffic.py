"""How exactly the traffic client counts, against a server that knows the truth, and how steadily endpoints lag."""

import asyncio
import multiprocessing
import sys
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager

from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._kube import Query, View, kube, objects
from chaoskube_faults._sandbox.cluster.control_plane import ADDRESS
from chaoskube_faults.actions import lift_faults
from chaoskube_faults.traffic._request_log import RequestLog
from chaoskube_faults.traffic.actions import delay_endpoints
from chaoskube_faults.traffic.probes import requests_succeed
from chaoskube_faults.workload.actions import roll_out
from chaoskube_shared import spans
from chaoskube_shared.traffic import Tally, TrafficRules, Window
from faultproxy.traffic.schedule import Schedule
from support.cluster import said
from support.servers import http_server

from . import Row, own_cluster, peak_memory

_RATE = 200
_AN_HOUR = 3600 * _RATE
_SENDING_SECONDS = 600
_PROBED = {"readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1}}


class _Witness:
    """Fails each request during a stretch, and counts them."""

    def __init__(self):
        self.failing, self.failed = None, []

    def answer(self, request):
        if not (failing := self.failing):
            return 200, {}, b""
        self.failed.append(request)
        if failing == "timed out":
            time.sleep(3)
        return 503, {}, b""

    def fail(self, way, seconds):
        """Returns how long it really did."""
        self.failed, began, self.failing = [], time.monotonic(), way
        time.sleep(seconds)
        self.failing = None
        return time.monotonic() - began


@contextmanager
def _witnessed(cluster):
    """A Service whose one endpoint is a server of ours in the sandbox's network."""
    witness = _Witness()
    with http_server(witness.answer, None, cluster.sandbox.control_machine.socket(), ADDRESS) as address:
        cluster.service("witness")
        fields = {"endpoints": [{"addresses": [ADDRESS]}], "ports": [{"name": "", "port": int(address.split(":")[1])}]}
        labels = {"kubernetes.io/service-name": "witness"}
        cluster.create(kube.ENDPOINT_SLICES, "witness-own", labels, addressType="IPv4", **fields)
        yield witness


def _accuracy(cluster):
    with _witnessed(cluster) as witness:
        for way, seconds in [("5xx", 3.3), ("timed out", 5.1)]:
            assert requests_succeed(cluster.ns, "witness", rate=_RATE)
            lasted = witness.fail(way, seconds)
            assert not requests_succeed(cluster.ns, "witness", rate=_RATE)
            counted, truth, off = said()["details"]["failures"][way], len(witness.failed), said()["measured"] - lasted
            Run.of().close()
            yield Row(
                f"Requests that end as `{way}` for {seconds} s, at {_RATE} a second",
                f"the server: {truth} requests",
                f"{counted} requests, outage off by {off:+.3f} s",
                "2%, 0.1 s",
                abs(counted / truth - 1) <= 0.02 and abs(off) <= 0.1,
            )


def _healthy(cluster):
    cluster.workload(replicas=3, container=_PROBED)
    cluster.service()
    requests_succeed(cluster.ns, "web", rate=_RATE)
    time.sleep(10_000 / _RATE)
    requests_succeed(cluster.ns, "web", rate=_RATE)
    sent, failed = said()["details"]["requests"], sum(said()["details"]["failures"].values())
    Run.of().close()
    return Row(
        f"A healthy Service, at {_RATE} requests a second",
        "",
        f"{failed} of {sent:,} failed",
        "none of 10,000",
        not failed,
    )


def _lag(cluster, delay):
    """From each pod's change until the slice shows it, as a watcher of both sees it."""
    changed, shown = {}, {}

    def notice(item, _gone):
        if item["kind"] == "Pod":
            if objects.is_ready(item) or objects.is_terminating(item):
                changed.setdefault((objects.name_of(item), objects.is_ready(item)), time.monotonic())
            return
        ready = {found["targetRef"]["name"] for found in item["endpoints"] or () if found["conditions"]["ready"]}
        for name, is_ready in list(changed):
            if (name in ready) == is_ready and (is_ready or (name, True) in shown):
                shown.setdefault((name, is_ready), time.monotonic())

    delay_endpoints(cluster.ns, "web", delay)
    slices = Query(kube.ENDPOINT_SLICES, cluster.ns, "kubernetes.io/service-name=web")
    with View(cluster.api, Query(kube.PODS, cluster.ns, "app=web"), slices, listener=notice) as view:
        before = set(changed)
        roll_out(cluster.ns, "web")
        assert view.until(lambda *_: len(shown) == 9, 60)
    lift_faults()
    lags = [shown[key] - changed[key] for key in changed.keys() - before]
    worst = max(abs(lag - delay) for lag in lags)
    return Row(
        f"Endpoint lag of {delay} s through a rollout of 3 pods",
        "the delay",
        f"{min(lags):.2f} to {max(lags):.2f} s",
        "1 s",
        worst <= 1,
    )


def _send_an_hours_requests(port):
    """Returns how many ended in time, and the peak memory after a tenth of the hour and at the end."""
    stop, count, first = asyncio.Event(), 0, None

    def tell(window):
        nonlocal count, first
        count += sum(tally.count for tally in window.outcomes.values())
        if count >= _AN_HOUR / 10 and not first:
            first = peak_memory()
        if count >= _AN_HOUR:
            stop.set()

    async def send():
        asyncio.get_running_loop().call_later(_SENDING_SECONDS, stop.set)
        rules = TrafficRules(address="127.0.0.1", port=port, protocol="http", host="a", rate=10 * _RATE)
        await Schedule(rules, tell).run(stop)

    asyncio.run(send())
    return count, first, peak_memory()


class _MinimalServer(asyncio.Protocol):
    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, request):
        self._transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        if b"close" in request:
            self._transport.close()


def _client_memory():
    """The client has a process of its own, so that no earlier peak hides its growth."""

    async def serve(client):
        loop = asyncio.get_running_loop()
        server = await loop.create_server(_MinimalServer, "127.0.0.1", 0, backlog=1024)
        with closing(server):
            return await loop.run_in_executor(client, _send_an_hours_requests, server.sockets[0].getsockname()[1])

    print(f"Sending {_AN_HOUR:,} requests, which takes 6 to {_SENDING_SECONDS // 60} minutes.", file=sys.stderr)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as client:
        count, first, last = asyncio.run(serve(client))
    what = f"Client memory after {count:,} requests"
    if count < _AN_HOUR:
        return Row(what, "", f"{last:.0f} MiB, but the machine was too busy for {_AN_HOUR:,}", "flat", False)
    return Row(what, f"after a tenth: {first:.0f} MiB", f"{last:.0f} MiB", "flat", last <= first + 3)


def _runner_memory():
    request_log, sizes = RequestLog(_RATE), []
    tracemalloc.start()
    for number in range(7200):
        began = number / 2
        outcomes = {"ok": Tally(99, began, began + 0.5), "reset": Tally(1, began, began)}
        request_log.add("a", Window(began=began, ended=began + 0.5, outcomes=outcomes, told_at=began), began)
        if number in (1199, 7199):
            sizes.append(tracemalloc.get_traced_memory()[1] / (1 << 20))
    assert (request_log.summary(0, 3600).requests, round(spans.total(request_log.summary(0, 3600).outages))) == (
        _AN_HOUR,
        3600,
    )
    what = "Runner memory for an hour's reports of requests"
    return Row(what, f"after 10 minutes: {sizes[0]:.1f} MiB", f"{sizes[1]:.1f} MiB", "flat", sizes[1] <= sizes[0] + 0.5)


def measure():
    with own_cluster() as cluster:
        yield from _accuracy(cluster)
        yield _healthy(cluster)
        yield from (_lag(cluster, delay) for delay in (2, 5))
    yield _client_memory()
    yield _runner_memory()
