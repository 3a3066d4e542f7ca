"""How long inject and undo take, beside starting and deleting a bare pod with the proxy's image."""

import os
import statistics
from functools import partial

from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._inputs.images import STOCK_PROXY_IMAGE
from chaoskube_faults._kube import kube
from chaoskube_faults.actions import lift_faults
from chaoskube_faults.registry.actions import throttle_registry
from chaoskube_faults.storage.actions import delay_provisioning
from chaoskube_faults.webhook.actions import inject_webhook_latency
from support.cluster import REGISTRY

from . import Row, own_cluster, timed

_FAULTS = {
    "registry": partial(throttle_registry, REGISTRY, "1MB/s"),
    "webhook": partial(inject_webhook_latency, "default", 1),
    "storage": partial(delay_provisioning, "default", 1),
}


def _bare_pod(cluster):
    def start():
        cluster.pod("bare", STOCK_PROXY_IMAGE, container={"env": [{"name": "PYTHONUNBUFFERED", "value": "1"}]})
        cluster.ready("bare")

    def delete():
        cluster.api.delete(kube.PODS.at(cluster.ns, "bare"))
        cluster.until(kube.PODS, lambda pods: not pods)

    started = timed(start)
    # Until it listens, mitmdump ignores SIGTERM.
    with cluster.api.open("GET", kube.PODS.at(cluster.ns, "bare", "log"), follow="true") as log:
        assert any(b"listening" in line for line in log.lines())
    return started, timed(delete)


def _medians(round_):
    return [statistics.median(times) for times in zip(*(round_() for _ in range(5)), strict=True)]


def _rows(name, inject, bare):
    ours = _medians(lambda: (timed(inject), timed(lift_faults)))
    for what, verb, taken, baseline in zip(("Inject", "Undo"), ("start", "delete"), ours, bare, strict=True):
        more = taken - baseline
        yield Row(
            f"{what}, {name}",
            f"{verb} a bare pod: {baseline:.1f} s",
            f"{taken:.1f} s, {more:+.1f} s",
            "+2 s",
            more <= 2,
        )


def _first_registry_fault():
    Run.of().layouts.clear()
    _FAULTS["registry"]()


def measure():
    with own_cluster() as cluster:
        bare = _medians(partial(_bare_pod, cluster))
        for family, inject in _FAULTS.items():
            yield from _rows(family, inject, bare)
        yield next(_rows("registry, first in its run", _first_registry_fault, bare))
        del os.environ["CHAOSKUBE_PROXY_NAMESPACE"]
        yield from _rows("webhook, in a namespace of its own", _FAULTS["webhook"], bare)
