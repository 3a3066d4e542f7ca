"""One sandbox for all the tests of a worker. Each test has a namespace, and must leave nothing of ours behind."""

import itertools
import json
import os
from pathlib import Path

import pytest

from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._faults.records import stopping
from chaoskube_faults._inputs.images import Image
from chaoskube_faults._kube import kube
from chaoskube_faults._kube.client.connect import connect
from chaoskube_faults._sandbox.boot import boot
from chaoskube_faults._sandbox.options import Options
from chaoskube_faults._sources.programs import find_program

from .cluster import CONTAINERD, KUBERNETES, PROXIES, REGISTRY, Cluster, eventually
from .commands import cli

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def renderers():
    """Fetched ahead, or the first test to use one would find the line about that in its command's output."""
    return [find_program(name) for name in ("helm", "kustomize")]


@pytest.fixture(scope="session")
def sandbox():
    with boot(Options(KUBERNETES, containerd=CONTAINERD), Path(os.environ["KUBECONFIG"]).parent) as booted:
        Cluster(booted).namespace(PROXIES, **{"pod-security.kubernetes.io/enforce": "privileged"})
        # Otherwise it would depend on the earlier tests whether a registry fault also holds up this image.
        for node in booted.nodes:
            node.pull(Image.parse(f"{REGISTRY}/web:1"))
        yield booted


@pytest.fixture
def cluster(sandbox, monkeypatch):
    # Removing a namespace takes 5 s, so only the tests that are about that have one made for each fault.
    monkeypatch.setenv("CHAOSKUBE_PROXY_NAMESPACE", PROXIES)
    made = Cluster(sandbox).namespace(f"test-{next(_numbers)}")
    Run.of().close()
    files, run = made.node_files(), Run.of()
    yield made
    try:
        assert run.close() == []
        assert made.ours() == []
        eventually(made.node_files, files, 0)
    finally:
        stopping.clean_up(connect())  # one failure must not spoil the next test
        made.clear()
        made.api.delete(kube.NAMESPACES.at(name=made.ns))


@pytest.fixture
def ns(cluster):
    return cluster.ns


@pytest.fixture
def least_privilege(cluster, tmp_path):
    """Gives the environment of a service account that has the role for some families, and no other."""
    default, applied = Cluster(cluster.sandbox), []

    def environment(families, target="default"):
        applied.append(cli("rbac", *families, "-n", target, "--proxy-namespace", "test-rbac-" + cluster.ns))
        Cluster(cluster.sandbox, "").kubectl("apply", "-f-", stdin=applied[0])
        config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
        token = default.kubectl("create", "token", "chaoskube-faults", "-n", "test-rbac-" + cluster.ns)
        config["users"][0]["user"] = {"token": token.strip()}
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        return {"KUBECONFIG": str(tmp_path / "kubeconfig"), "CHAOSKUBE_PROXY_NAMESPACE": "test-rbac-" + cluster.ns}

    yield environment
    Cluster(cluster.sandbox, "").kubectl("delete", "--wait=false", "-f-", stdin=applied[0])
