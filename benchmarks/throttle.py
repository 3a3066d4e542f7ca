"""The throttle's accuracy and fairness as a client sees them, beside the kernel's token bucket."""

import itertools
import socket
import tempfile
from contextlib import contextmanager

from chaoskube_faults._sandbox.isolation.machine import isolated_machine
from chaoskube_faults._sandbox.programs.fetching import cache_folder, fetch_programs
from chaoskube_shared.units import parse_rate
from support.cluster import KUBERNETES
from support.mitmdump import registry_proxy
from support.servers import http_server

from . import Row
from .downloads import blob, flows

_WARM_UP, _WINDOW = 3, 10


@contextmanager
def _behind_proxy(rate):
    with (
        tempfile.TemporaryDirectory() as folder,
        http_server(blob) as upstream,
        registry_proxy(f"http://{upstream}", {"bandwidth": rate}, folder) as proxy,
    ):
        yield ("127.0.0.1", proxy.port), socket.socket


@contextmanager
def _behind_kernel(rate):
    limit = int(parse_rate(rate))
    with isolated_machine(cache_folder(), fetch_programs(KUBERNETES).environment) as server:
        client = server.nest()
        server.script(f"""
            ip link add wire type veth peer name wire netns {client.pid}
            ip address add 10.0.0.1/24 dev wire; ip link set wire up
            tc qdisc add dev wire root tbf rate {limit}bps burst {limit // 20} latency 200ms
        """)
        client.script("ip address add 10.0.0.2/24 dev wire; ip link set wire up")
        with http_server(blob, listener=server.socket(), host="10.0.0.1") as address:
            yield ("10.0.0.1", int(address.partition(":")[2])), client.socket


def _error_and_fairness(shaper, rate, count):
    with shaper(rate) as (address, new_socket), flows(address, count, new_socket) as receive:
        receive(_WARM_UP)
        rates = receive(_WINDOW)
    return sum(rates) / parse_rate(rate) - 1, sum(rates) ** 2 / (count * sum(each**2 for each in rates))


def measure():
    for rate, count in itertools.product(("64KiB/s", "2MiB/s", "50MiB/s"), (1, 8, 100)):
        kernel, ours = (_error_and_fairness(shaper, rate, count) for shaper in (_behind_kernel, _behind_proxy))
        yield Row(
            f"Throttle at {rate}, {count} flow{'s' * (count > 1)}",
            "`tc tbf`: {:+.1%}, fairness {:.3f}".format(*kernel),
            "{:+.1%}, fairness {:.3f}".format(*ours),
            "2%, 0.99",
            abs(ours[0]) <= 0.02 and ours[1] >= 0.99,
        )
