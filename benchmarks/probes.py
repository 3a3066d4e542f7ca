"""The steady-state probes on many pods and nodes, which exist as objects in a real API server."""

import multiprocessing
import re
import statistics
import subprocess
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

from chaoskube_faults._kube import kube
from chaoskube_faults._kube.client.connect import connect
from chaoskube_faults.node.probes import nodes_healthy
from chaoskube_faults.workload.probes import pods_ready
from chaoskube_shared.view import PAGE_SIZE
from support.cluster import eventually, pod_spec

from . import Row, own_cluster, peak_memory, timed

_NODES = 500


def _conditions(*kinds, status="True"):
    return [{"type": kind, "status": status, "lastTransitionTime": "2026-01-01T00:00:00Z"} for kind in kinds]


def _add_node(cluster, number):
    conditions = _conditions("Ready") + _conditions("MemoryPressure", "DiskPressure", "PIDPressure", status="False")
    images = [{"names": [f"example.test/app-{n}@sha256:{n:064}"], "sizeBytes": n} for n in range(30)]
    name, status = f"fake-{number}", {"conditions": conditions, "images": images}
    cluster.api.create(kube.NODES, {"metadata": {"name": name, "labels": {"app": "fake"}}, "status": status})
    lease = {"renewTime": datetime.now(UTC).isoformat(timespec="microseconds"), "leaseDurationSeconds": 3600}
    cluster.api.create(kube.LEASES, {"metadata": {"name": name, "namespace": "kube-node-lease"}, "spec": lease})


def _add_pod(cluster, number):
    name, spec = f"pod-{number}", pod_spec(nodeName=f"fake-{number % _NODES}")
    cluster.create(kube.PODS, name, {"app": "fake"}, spec=spec)
    state = {"running": {"startedAt": "2026-01-01T00:00:00Z"}}
    container = {"name": "web", "image": spec["containers"][0]["image"], "ready": True, "state": state}
    conditions = _conditions("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    status = {"phase": "Running", "conditions": conditions, "containerStatuses": [container]}
    cluster.api.patch(kube.PODS.at(cluster.ns, name, "status"), {"status": status})


def _probe(resource):
    """Runs in a new process, so that the peak memory is the probe's own."""

    def probe():
        assert {"pods": pods_ready, "nodes": nodes_healthy}[resource](label_selector="app=fake")

    connect()
    return statistics.median(timed(probe) for _ in range(5)), peak_memory()


def _compare(cluster, resource, count):
    """Returns the row, and the probe's time."""
    get = [cluster.sandbox.programs.kubectl, f"--cache-dir={cluster.sandbox.folder}", "get", resource, "-ojson"]
    kubectl = partial(subprocess.run, [*get, "-lapp=fake"], stdout=subprocess.DEVNULL, check=True)
    theirs = statistics.median(timed(kubectl) for _ in range(5))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        ours, memory = pool.submit(_probe, resource).result()
    what, measured = f"Probe of {count:,} {resource}", f"{ours:.2f} s, {memory:.0f} MiB"
    return Row(what, f"kubectl: {theirs:.2f} s", measured, "no slower, 250 MiB", ours <= theirs and memory <= 250), ours


def _requests_for_pods(cluster):
    """By the API server's own counters, which count a watch when it ends."""
    counts = Counter()
    with cluster.api.open("GET", "/metrics") as reply:
        pattern = r'^apiserver_request_total\{.*resource="pods",scope="namespace".*verb="(\w+)".*\} (\d+)'
        for verb, count in re.findall(pattern, reply.read().decode(), re.MULTILINE):
            counts[verb] += int(count)
    return counts


def _fill(add, cluster, numbers):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(partial(add, cluster), numbers))


def measure():
    with own_cluster() as cluster:
        cluster.kill("kube-controller-manager", "kube-scheduler")  # they would act on nodes without kubelets
        _fill(_add_node, cluster, range(_NODES))
        yield _compare(cluster, "nodes", _NODES)[0]
        times = []
        for numbers in (range(1000), range(1000, 10_000)):
            _fill(_add_pod, cluster, numbers)
            row, seconds = _compare(cluster, "pods", numbers.stop)
            times.append(seconds)
            yield row
        growth = times[1] / times[0]
        yield Row("Probe time from 1,000 to 10,000 pods", "10 times", f"{growth:.1f} times", "linear", growth <= 12)

        before = _requests_for_pods(cluster)
        assert pods_ready(label_selector="app=fake", hold_for=10)
        eventually(lambda: "WATCH" in _requests_for_pods(cluster) - before, True)
        made, pages = _requests_for_pods(cluster) - before, 10_000 // PAGE_SIZE
        yield Row(
            "Requests for 10,000 pods in a wait of 10 s",
            f"a list has {pages} pages",
            f"{made['LIST']} pages, {made['WATCH']} watch",
            "one list, one watch",
            made == {"LIST": pages, "WATCH": 1},
        )
