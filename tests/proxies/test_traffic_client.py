"""The traffic client against real servers on loopback."""

import asyncio
import socket
import struct
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import pairwise

import h2.config
import h2.connection
import h2.events
import pytest

from chaoskube_faults._kube.certificates import Credentials
from chaoskube_faults._sandbox.isolation.sockets import serving
from chaoskube_shared.traffic import TrafficRules
from faultproxy.traffic.requests import Sender, source_ports
from faultproxy.traffic.schedule import Schedule
from support.servers import http_server

pytestmark = pytest.mark.tools


def rules_for(address, protocol="http", **fields):
    port = int(address.rpartition(":")[2])
    return TrafficRules(
        address="127.0.0.1", port=port, protocol=protocol, host="web.shop.svc", **{"timeout": 30} | fields
    )


def outcomes(rules, count=1, keep=False):
    async def send():
        sender = Sender(rules)
        return [await sender.send(keep=keep) for _ in range(count)]

    return asyncio.run(send())


@contextmanager
def tcp_server(handle):
    def closing(connection):
        with connection, suppress(OSError):
            handle(connection)

    with serving(listener := socket.socket(), ("127.0.0.1", 0), closing):
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def reset(connection):
    connection.recv(4096)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def answering(text):
    return lambda connection: connection.recv(4096) and connection.sendall(text)


def silent(connection):
    while connection.recv(4096):
        pass


@pytest.mark.parametrize(
    ("handle", "outcome"),
    [
        (reset, "reset"),
        (answering(b""), "reset"),
        (answering(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"), "reset"),
        (answering(b"-ERR unknown command\r\n\r\n"), "garbled"),
        (answering(b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n"), "5xx"),
        (answering(b"HTTP/1.1 404 Gone\r\nContent-Length: 0\r\n\r\n"), "404"),
        (answering(b"HTTP/1.0 200 OK\r\n\r\nuntil it closes"), "ok"),
        (answering(b"HTTP/1.1 302 Found\r\nLocation: http://example.test/\r\nContent-Length: 0\r\n\r\n"), "ok"),
    ],
)
def test_each_way_to_end_is_told_apart(handle, outcome):
    with tcp_server(handle) as address:
        assert outcomes(rules_for(address)) == [outcome]


def test_a_timeout_a_refusal_and_plain_tcp():
    with tcp_server(silent) as address:
        assert outcomes(rules_for(address, timeout=0.2)) == ["timed out"]
        assert outcomes(rules_for(address, "tcp")) == ["ok"]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert outcomes(rules_for(f":{closed.getsockname()[1]}", "tcp")) == ["refused"]


@pytest.mark.parametrize("protocol", ["http", "https"])
def test_it_only_reads_on_fresh_and_on_kept_connections(protocol):
    seen = []

    def answer(request):
        seen.append((request.command, request.path, request.headers["Host"], request.connection.getpeername()[1]))
        return 200, {}, b"fine"

    identity = Credentials.authority("private").issue("elsewhere.test") if protocol == "https" else None
    with http_server(answer, identity) as address:
        for keep, connections in [(False, 12), (True, 4)]:
            seen.clear()
            assert outcomes(rules_for(address, protocol, path="/ready?a=1"), 12, keep) == ["ok"] * 12
            assert {request[:3] for request in seen} == {("GET", "/ready?a=1", "web.shop.svc")}
            assert len({request[3] for request in seen}) == connections


def test_source_ports_are_taken_in_turn_and_one_in_use_is_passed_over():
    ports = []

    def answer(request):
        ports.append(request.connection.getpeername()[1])
        if len(ports) == 1:
            with suppress(OSError):  # then it is in use already
                taken.bind(("127.0.0.1", ports[0] + 2))
        return 200, {}, b""

    with socket.socket() as taken, http_server(answer) as address:
        assert outcomes(rules_for(address), 20) == ["ok"] * 20
    assert sum(later <= earlier for earlier, later in pairwise(ports)) <= 1  # the range may end and begin anew
    assert ports[0] + 2 not in ports


def test_the_search_for_a_free_source_port_ends_at_the_timeout(monkeypatch):
    with tcp_server(silent) as address:
        rules = rules_for(address, timeout=0.2)
        monkeypatch.setattr("faultproxy.traffic.requests.source_ports", lambda _: [rules.port])
        assert outcomes(rules) == ["timed out"]


def test_at_every_allowed_rate_a_source_port_rests_for_two_minutes():
    assert min(len(source_ports(rate)) / rate for rate in range(1, 501)) >= 120
    assert source_ports(50) == range(32768, 61000)


def test_a_kept_connection_that_the_server_has_dropped_costs_no_request():
    def once(connection):
        answering(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")(connection)
        reset(connection)

    with tcp_server(once) as address:
        assert outcomes(rules_for(address), 12, keep=True) == ["ok"] * 12


@pytest.mark.parametrize(("service", "outcome"), [("/", "ok"), ("/sick", "5xx"), ("/unknown", "gRPC status 5")])
def test_grpc_health_checks(service, outcome):
    def health(connection):
        server = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        server.initiate_connection()
        while data := connection.recv(4096):
            for event in server.receive_data(data):
                if isinstance(event, h2.events.DataReceived):
                    server.send_headers(event.stream_id, [(":status", "200"), ("content-type", "application/grpc")])
                    if b"unknown" not in event.data:
                        server.send_data(
                            event.stream_id, b"\0\0\0\0\2\x08" + (b"\2" if b"sick" in event.data else b"\1")
                        )
                    server.send_headers(
                        event.stream_id, [("grpc-status", "5" if b"unknown" in event.data else "0")], True
                    )
            connection.sendall(server.data_to_send())

    with tcp_server(health) as address:
        assert outcomes(rules_for(address, "grpc", path=service), 10, keep=True) == [outcome] * 10


def test_it_sends_on_schedule_while_earlier_requests_hang_and_counts_late_answers():
    arrived, released, windows = [], threading.Event(), []

    def answer(request):
        arrived.append(request)
        if len(arrived) >= 30:
            released.set()
        released.wait()
        return 200, {}, b""

    async def send(address):
        stop = asyncio.Event()
        sending = asyncio.create_task(Schedule(rules_for(address, rate=20, max_latency=0.5), windows.append).run(stop))
        await asyncio.to_thread(released.wait, 60)
        stop.set()
        await sending

    with http_server(answer) as address:
        asyncio.run(send(address))
    counts = sum((Counter({key: tally.count for key, tally in w.outcomes.items()}) for w in windows), Counter())
    assert (counts.total(), counts["too slow"] >= 15) == (len(arrived), True)
    assert [window.began for window in windows[1:]] == [window.ended for window in windows[:-1]]


def first_windows(count, rules, hold_up):
    """Runs the client beside a coroutine that takes its time away."""

    async def send():
        def tell(window):
            windows.append(window)
            if len(windows) >= count:
                stop.set()

        stop, rival = asyncio.Event(), asyncio.create_task(hold_up())
        await asyncio.wait_for(Schedule(rules, tell).run(stop), 60)
        rival.cancel()

    windows = []
    asyncio.run(send())
    return windows


def test_a_client_that_is_too_slow_for_its_rate_still_reports_and_leaves_gaps():
    async def hold_up():
        while True:
            time.sleep(0.02)
            await asyncio.sleep(0)

    with http_server(lambda request: (200, {}, b"")) as address:
        windows = first_windows(2, rules_for(address, rate=500), hold_up)
    assert {outcome for window in windows for outcome in window.outcomes} == {"ok"}
    assert windows[1].began - windows[0].ended >= 1
    assert windows[0].outcomes["ok"].count == round((windows[0].ended - windows[0].began) * 500)


def test_what_was_under_way_while_the_client_stood_still_is_not_reported():
    resumed = []

    async def hold_up():
        await asyncio.sleep(0.2)
        time.sleep(1.2)
        resumed.append(time.time())

    with tcp_server(silent) as address:
        windows = first_windows(1, rules_for(address, rate=20, timeout=0.5), hold_up)
    assert windows[0].began >= resumed[0] - 0.01
