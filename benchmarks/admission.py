"""How exactly webhook calls and claims are held, as a client of the real API server sees it."""

import base64
import gc
import http.client
import json
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from chaoskube_faults._kube import Query, View, kube, objects
from chaoskube_faults._sandbox.cluster.control_plane import API_PORT
from chaoskube_faults.actions import lift_faults
from chaoskube_faults.storage.actions import delay_provisioning
from chaoskube_faults.webhook.actions import inject_webhook_latency
from chaoskube_shared.samples import percentile

from . import Row, own_cluster, proxy_totals, timed

_AT_ONCE = 256
_CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}


def _at_rate(per_second, count, work):
    """Starts each on schedule, whether or not earlier ones have ended."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        began, futures = time.monotonic(), []
        for number in range(count):
            time.sleep(max(began + number / per_second - time.monotonic(), 0))
            futures.append(pool.submit(work, number))
    return [future.result() for future in futures]


def _create_times(cluster):
    """Over open connections straight to the API server, so that the client takes little of the machine."""
    config = json.loads((cluster.sandbox.folder / "kubeconfig").read_text())
    authority = base64.b64decode(config["clusters"][0]["cluster"]["certificate-authority-data"]).decode()
    headers = {"Authorization": f"Bearer {config['users'][0]['user']['token']}"}
    tls, connections = ssl.create_default_context(cadata=authority), []
    for _ in range(_AT_ONCE):
        (peer := cluster.sandbox.control_machine.socket()).connect(("127.0.0.1", API_PORT))
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connections.append(http.client.HTTPConnection("127.0.0.1"))
        connections[-1].sock = tls.wrap_socket(peer, server_hostname="127.0.0.1")

    def dry_run(_):
        connection = connections.pop()
        connection.request(
            "POST", f"{kube.CONFIG_MAPS.at(cluster.ns)}?dryRun=All", '{"metadata": {"name": "a"}}', headers
        )
        response = connection.getresponse()
        assert (response.status, bool(response.read())) == (201, True)
        connections.insert(0, connection)

    gc.freeze()  # a full collection here would make every create under way look late
    return _at_rate(100, 2300, partial(timed, dry_run))[300:]  # the first ones open the webhook's connections


def _times_to_release(cluster):
    """From each claim's creation until it carries the annotation that starts its provisioner."""
    created, released = {}, {}

    def notice(claim, _):
        if "volume.kubernetes.io/storage-provisioner" in objects.annotations_of(claim):
            released.setdefault(objects.name_of(claim), time.monotonic())

    def create(number):
        cluster.create(kube.CLAIMS, f"claim-{number}", spec=_CLAIM)
        created[f"claim-{number}"] = time.monotonic()

    with View(cluster.api, Query(kube.CLAIMS, cluster.ns), listener=notice) as view:
        _at_rate(20, 100, create)
        assert view.until(lambda _: len(released) == 100, 120)
    return [released[name] - began for name, began in created.items()]


def _lateness(cluster, delay, usual):
    """In milliseconds: p50 and p99 as the client sees them, and p99 inside the addon."""
    inject_webhook_latency(cluster.ns, delay, resources="configmaps")
    times = _create_times(cluster)
    own = proxy_totals(cluster)["delay"]["p99"] - delay
    lift_faults()
    return [late * 1000 for late in (*(percentile(times, rank) - usual - delay for rank in (50, 99)), own)]


def _delay_row(cluster, delay, usual, baseline):
    p50, p99, own = _lateness(cluster, delay, usual)
    return Row(
        f"Webhook delay of {delay} s at 100 requests a second",
        baseline,
        f"p50 {p50:+.1f} ms, p99 {p99:+.1f} ms; inside the addon, p99 {own:+.1f} ms",
        "5 ms, 15 ms",
        abs(p50) <= 5 and abs(p99) <= 15,
    )


def measure():
    with own_cluster() as cluster:
        plain = _create_times(cluster)
        usual = percentile(plain, 50)
        baseline = f"no fault: p50 {usual * 1000:.1f} ms, p99 {(percentile(plain, 99) - usual) * 1000:+.1f} ms"
        baseline += "; a delay of 0: p50 {:+.1f} ms, p99 {:+.1f} ms".format(*_lateness(cluster, 0, usual))
        yield from (_delay_row(cluster, delay, usual, baseline) for delay in (0.2, 1))
        delay_provisioning(cluster.ns, 10)
        late = percentile((abs(seconds - 10) for seconds in _times_to_release(cluster)), 99)
        yield Row("Release of 100 claims held for 10 s", "the delay", f"p99 off by {late:.2f} s", "1 s", late <= 1)
