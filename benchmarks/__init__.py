"""Each module's `measure` yields rows of the table in docs/benchmarks.md."""

import json
import os
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._kube import kube, objects
from chaoskube_faults._sandbox.boot import boot
from chaoskube_faults._sandbox.options import Options
from support.cluster import KUBERNETES, PROXIES, Cluster

KIB, MIB = 1 << 10, 1 << 20


class Row(NamedTuple):
    what: str
    baseline: str
    measured: str
    target: str
    met: bool


@contextmanager
def own_cluster():
    """A one-node sandbox, with a standing namespace for the proxies."""
    with tempfile.TemporaryDirectory() as folder, boot(Options(KUBERNETES, 1), Path(folder)) as sandbox:
        # The Kubernetes client reads the kubeconfig's path once, so each benchmark has a process of its own.
        os.environ.update(KUBECONFIG=f"{folder}/kubeconfig", CHAOSKUBE_PROXY_NAMESPACE=PROXIES)
        cluster = Cluster(sandbox)
        cluster.namespace(PROXIES, **{"pod-security.kubernetes.io/enforce": "privileged"})
        try:
            yield cluster
        finally:
            Run.of().close()


def proxy_totals(cluster):
    """What the standing namespace's one mitmproxy last logged."""
    pods = Cluster(cluster.sandbox, PROXIES).list(kube.PODS)
    (pod,) = (pod for pod in pods if pod["spec"]["containers"][0]["command"][0] == "mitmdump")
    log = cluster.kubectl("logs", "-n", PROXIES, "--tail=20", objects.name_of(pod))
    return json.loads([line for line in log.splitlines() if line.startswith("{")][-1])["totals"]


def timed(work, *arguments):
    began = time.monotonic()
    work(*arguments)
    return time.monotonic() - began


def peak_memory(pid="self"):
    return _mebibytes(pid, "VmHWM")


def resident_memory(pid):
    return _mebibytes(pid, "VmRSS")


def _mebibytes(pid, field):
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]) / KIB
