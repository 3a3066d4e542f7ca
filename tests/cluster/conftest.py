"""One sandbox for all the tests of a worker. Each test has a namespace, and must leave nothing of ours behind."""

import itertools
import os
from pathlib import Path

import pytest

from chaoskube_faults._cluster import kube
from chaoskube_faults._cluster.connect import connect
from chaoskube_faults._lifecycle import records, session
from chaoskube_faults._sandbox.boot import boot
from chaoskube_faults._sandbox.options import Options
from support.cluster import KUBERNETES, PROXIES, Cluster, eventually

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def sandbox():
    with boot(Options(KUBERNETES), Path(os.environ["KUBECONFIG"]).parent) as booted:
        Cluster(booted).namespace(PROXIES, **{"pod-security.kubernetes.io/enforce": "privileged"})
        yield booted


@pytest.fixture
def cluster(sandbox, monkeypatch):
    # Removing a namespace takes 5 s, so only the tests that are about that have one made for each fault.
    monkeypatch.setenv("CHAOSKUBE_PROXY_NAMESPACE", PROXIES)
    made = Cluster(sandbox).namespace(f"test-{next(_numbers)}")
    files, run = made.node_files(), session.begin()
    yield made
    try:
        assert run.close() == []
        assert made.ours() == []
        eventually(made.node_files, files, 0)
    finally:
        records.clean_up(connect())  # one failure must not spoil the next test
        made.clear()
        made.api.delete(kube.NAMESPACES.at(name=made.ns))


@pytest.fixture
def ns(cluster):
    return cluster.ns
