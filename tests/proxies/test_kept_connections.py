"""What the traffic client counts on kept connections, and what it puts into requests, against real sockets."""

import asyncio
import select
import socket
import struct
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress

import h2.config
import h2.connection
import h2.events
import pytest

from chaoskube_faults._kube.certificates import Credentials
from chaoskube_faults._sandbox.isolation.sockets import serving
from chaoskube_shared.traffic import Content, TrafficRules
from faultproxy.traffic import connections
from faultproxy.traffic.requests import Sender
from faultproxy.traffic.schedule import Schedule
from support.servers import http_server

pytestmark = pytest.mark.tools

FINE = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
POOL = 4  # the fifth request is the first on a connection that was kept


@pytest.fixture(autouse=True)
def _however_late_the_server_runs(monkeypatch):
    monkeypatch.setattr(connections, "_CROSSING_SECONDS", 30)


def rules_for(address, protocol="http", **fields):
    port = int(address.rpartition(":")[2])
    return TrafficRules(address="127.0.0.1", port=port, protocol=protocol, host="web", timeout=30, **fields)


@contextmanager
def tcp_server(handle):
    def closing(connection):
        with connection, suppress(OSError):
            handle(connection)

    with serving(listener := socket.socket(), ("127.0.0.1", 0), closing):
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def kept_outcomes(rules, count=POOL + 1):
    async def send():
        sender = Sender(rules)
        return [await sender.send(keep=True) for _ in range(count)]

    return asyncio.run(send())


def run_until(event, rules, content=None, meanwhile=None):
    async def send():
        stop = asyncio.Event()
        sending = asyncio.create_task(Schedule(rules, windows.append, content).run(stop))
        if meanwhile:
            asyncio.get_running_loop().call_later(0.1, meanwhile)
        assert await asyncio.to_thread(event.wait, 60)
        stop.set()
        await sending

    windows = []
    asyncio.run(send())
    return windows


def reads_and_closes(connection):
    connection.recv(4096)


def closes_as_the_request_arrives(connection):
    select.select([connection], [], [])


def closes_at_once(connection):
    pass


def breaks_off_its_answer(connection):
    connection.recv(4096)
    connection.sendall(FINE[:9])


@pytest.mark.parametrize(
    ("then", "way", "outcome"),
    [
        (reads_and_closes, "kept", "cut in flight"),
        (reads_and_closes, "browser", "ok"),
        (breaks_off_its_answer, "both", "cut in flight"),
        (breaks_off_its_answer, "browser", "reset"),
        (closes_as_the_request_arrives, "kept", "ok"),
        (closes_at_once, "kept", "ok"),
    ],
)
def test_only_a_request_that_the_server_took_is_cut(then, way, outcome):
    def handle(connection):
        connection.recv(4096)
        connection.sendall(FINE)
        then(connection)

    with tcp_server(handle) as address:
        assert kept_outcomes(rules_for(address, connections=way)) == ["ok"] * POOL + [outcome]


def test_a_cut_is_seen_through_tls():
    seen = []

    def answer(request):
        seen.append(request)
        if len(seen) == POOL + 1:
            request.connection.shutdown(socket.SHUT_RDWR)
        return 200, {}, b""

    with http_server(answer, Credentials.authority("private").issue("web")) as address:
        assert kept_outcomes(rules_for(address, "https", connections="kept"))[-1] == "cut in flight"


def goaway(last_stream):
    return struct.pack(">BHBBIII", 0, 8, 7, 0, 0, last_stream, 0)


@pytest.mark.parametrize(
    ("ending", "outcome", "channels"),
    [
        ("lets it finish", "ok", POOL),
        ("never began it", "ok", POOL + 1),
        ("cancels it at once", "ok", POOL + 1),
        ("exits", "cut in flight", POOL),
    ],
)
def test_a_goaway_costs_no_call_and_an_exit_does(ending, outcome, channels):
    opened = []

    def health(connection):
        opened.append(connection)
        server = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        server.initiate_connection()
        while data := connection.recv(4096):
            for event in server.receive_data(data):
                if not isinstance(event, h2.events.DataReceived):
                    continue
                if event.stream_id > 1:
                    if ending == "exits":
                        return
                    connection.sendall(goaway(1 if ending == "never began it" else event.stream_id))
                    if ending == "never began it":
                        continue
                status = "1" if event.stream_id > 1 and ending == "cancels it at once" else "0"
                server.send_headers(event.stream_id, [(":status", "200"), ("content-type", "application/grpc")])
                server.send_data(event.stream_id, b"\0\0\0\0\2\x08\1")
                server.send_headers(event.stream_id, [("grpc-status", status)], True)
            connection.sendall(server.data_to_send())

    with tcp_server(health) as address:
        assert kept_outcomes(rules_for(address, "grpc", connections="kept")) == ["ok"] * POOL + [outcome]
    assert len(opened) == channels


@pytest.mark.parametrize(("way", "closes"), [("fresh", {True}), ("kept", {False}), ("both", {True, False})])
def test_each_path_is_asked_in_each_way_and_only_the_first_gets_the_body(way, closes):
    seen, enough = [], threading.Event()

    def handle(connection):
        while request := connection.recv(4096):
            seen.append(request)
            connection.sendall(FINE if b"/gone" not in request else FINE.replace(b"200", b"404"))
            if len(seen) >= 24:
                enough.set()

    with tcp_server(handle) as address:
        rules = rules_for(address, path="/cart", method="POST", other_paths=["/", "/gone"], connections=way)
        windows = run_until(enough, rules, Content({"x-key": "sesame"}, "größe=1"))
    asked = {(b" ".join(one.split()[:2]), one.partition(b"\r\n\r\n")[2], b"Connection: close" in one) for one in seen}
    requests = [(b"POST /cart", "größe=1".encode()), (b"GET /", b""), (b"GET /gone", b"")]
    assert asked == {(*request, close) for request in requests for close in closes}
    assert all(b"X-Key: sesame" in request for request in seen)
    assert {key for window in windows for key in window.outcomes} == {"ok", "/ ok", "/gone 404"}


def test_slow_requests_pile_up_and_each_that_is_lost_counts():
    held, enough, lock = [], threading.Event(), threading.Lock()

    def handle(connection):
        connection.recv(4096)
        with lock:
            held.append(connection)
            if len(held) == 40:
                enough.set()
        enough.wait(60)

    with tcp_server(handle) as address:
        windows = run_until(enough, rules_for(address, connections="kept", rate=20))
    counts = sum((Counter({key: one.count for key, one in window.outcomes.items()}) for window in windows), Counter())
    assert counts == {"reset": len(held)}


def test_the_client_tells_how_long_it_stood_still():
    stalled = threading.Event()

    def stall():
        time.sleep(0.4)
        stalled.set()

    with http_server(lambda request: (200, {}, b"")) as address:
        windows = run_until(stalled, rules_for(address, rate=10), meanwhile=stall)
    assert max(window.late for window in windows) >= 0.3
