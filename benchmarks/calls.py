"""How exactly answers and lookups are delayed, by the clock of a caller in a pod."""

import json

from chaoskube_faults._inputs.images import STOCK_PROXY_IMAGE
from chaoskube_faults.actions import adjust_fault, lift_faults
from chaoskube_faults.dns.actions import delay_dns
from chaoskube_faults.traffic.actions import delay_service
from chaoskube_shared.samples import percentile

from . import Row, own_cluster

_DELAYS = (0.05, 0.2, 2)
_RATE, _CALLS = 20, 200
# Each call starts on schedule, whether or not the earlier ones have ended.
_CALLER = f"""
import http.client, json, socket, sys, time
from concurrent.futures import ThreadPoolExecutor

def request():
    connection = http.client.HTTPConnection(sys.argv[2])
    connection.request("GET", "/")
    assert connection.getresponse().read() == b"web\\n"

def lookup():
    socket.getaddrinfo(sys.argv[2], 80)

def timed(call):
    began = time.monotonic()
    call()
    return time.monotonic() - began

with ThreadPoolExecutor(100) as pool:
    calls = [time.sleep(1 / {_RATE}) or pool.submit(timed, globals()[sys.argv[1]]) for _ in range({_CALLS})]
print(json.dumps([call.result() for call in calls]))
"""


def _rows(cluster, what, inject, *call):
    def seconds():
        return json.loads(cluster.kubectl("exec", "deployment/caller", "--", "python3", "-c", _CALLER, *call))

    plain = seconds()
    usual = percentile(plain, 50)
    inject()
    for delay in _DELAYS:
        adjust_fault(delay=delay)
        errors = [taken - usual - delay for taken in seconds()]
        median, worst = percentile(errors, 50), percentile(map(abs, errors), 99)
        yield Row(
            f"{what} delayed by {delay:g} s, at {_RATE} a second",
            f"no fault: p50 {usual * 1000:.1f} ms, p99 +{(percentile(plain, 99) - usual) * 1000:.1f} ms",
            f"p50 {median * 1000:+.1f} ms, p99 +{worst * 1000:.1f} ms",
            "5% or 10 ms",
            worst <= max(0.05 * delay, 0.01),
        )
    lift_faults()


def measure():
    with own_cluster() as cluster:
        ns, idle = cluster.ns, {"command": ["sh", "-c", "trap 'exit 0' TERM; sleep 86400 & wait"]}
        cluster.workload()
        cluster.workload("caller", image=STOCK_PROXY_IMAGE, container=idle)
        address = cluster.service()["spec"]["clusterIP"]
        cluster.ready()
        cluster.ready("caller")
        yield from _rows(cluster, "Service's answer", lambda: delay_service(ns, "web", 1), "request", address)
        yield from _rows(cluster, "DNS lookup", lambda: delay_dns(ns, "caller", 1), "lookup", "web")
