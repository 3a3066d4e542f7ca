import random

import pytest
from chaoslib.exceptions import ActivityFailed

from chaoskube_faults._kube import kube, pulls
from chaoskube_faults.actions import lift_faults, wait_for_hits
from chaoskube_faults.registry.actions import (
    change_bandwidth,
    evict_image,
    fail_registry,
    start_canary,
    throttle_registry,
)
from chaoskube_faults.registry.probes import no_pull_failures, pull_failure_cause, pulls_finish_within, recovers_within
from support.cluster import CONTAINERD, REGISTRY, on, said
from support.commands import ROOT

HOSTS = f"/etc/containerd/certs.d/{REGISTRY}/hosts.toml"
# Each failure's cause, and what the kubelet says on every runtime. docs/registry.md must list the same words.
FAILURES = {
    "token-forbidden": ("auth", "failed to fetch anonymous token: unexpected status ... 403 Forbidden"),
    "unauthorized": ("auth", "server message: invalid_token: authorization failed"),
    "rate-limited": ("rate-limit", "429 Too Many Requests"),
    "not-found": ("missing", ": not found"),
    "server-error": ("server", "503 Service Unavailable"),
    "reset": ("network", "connection reset by peer"),
    "truncate": ("network", "unexpected EOF"),
    "corrupt": ("corrupt", "unexpected commit digest"),
    "expired-certificate": ("network", "x509: certificate has expired or is not yet valid"),
    "untrusted-certificate": ("network", "x509: certificate signed by unknown authority"),
    "connection-refused": ("network", "connect: connection refused"),
}


@pytest.fixture
def image(cluster, tmp_path):
    def publish(name="cold", *layers):
        cluster.publish(tmp_path, repository := f"{cluster.ns}/{name}", *layers)
        return repository

    return publish


def test_a_throttle_is_shared_filtered_changed_and_lifted(cluster, ns, image):
    ballast = {"ballast": random.Random(1).randbytes(1 << 20)}
    slow, also_slow, other = image("slow-a", ballast), image("slow-b"), image("other")
    fault = throttle_registry(REGISTRY, "2KiB/s", repositories=f"{ns}/slow-*", node_selector=on(2))
    cluster.pod("a", f"{slow}:1", node=2, app="slow")
    wait_for_hits(2)
    cluster.pod("other", f"{other}:1", node=2)
    cluster.pod("elsewhere", f"{slow}:1", node=1)
    assert cluster.ready("other")
    assert cluster.ready("elsewhere")
    cluster.pod("b", f"{also_slow}:1", node=2, app="slow")  # only now: it takes containerd 2's last download slot
    wait_for_hits(3)
    assert pull_failure_cause(ns, "app=slow", 0) == "still-waiting"

    change_bandwidth("64KiB/s")
    assert not pulls_finish_within(1, ns, "app=slow")
    lift_faults()

    assert cluster.ready("slow", 2)
    assert no_pull_failures(ns)
    assert fault["hits"] == 3
    assert [strength["asked"] for strength in fault["strength"]] == ["2 KiB/s", "64 KiB/s"]
    assert float(fault["strength"][0]["measured"].split()[0]) <= 2.1


@pytest.mark.thorough
def test_three_slow_layers_hold_up_a_nodes_other_pulls_only_on_containerd_2(cluster, ns, image):
    layers = [{"ballast": random.Random(seed).randbytes(1 << 20)} for seed in (2, 3)]
    slow, other = image("slow", *layers), image("other")
    throttle_registry(REGISTRY, "2KiB/s", repositories=slow, node_selector=on(2))
    cluster.pod("slow", f"{slow}:1", node=2)
    wait_for_hits(3)
    cluster.pod("other", f"{other}:1", node=2)
    cluster.event("Pulling", "other")
    assert pulls_finish_within(20, ns, "app=other") == (CONTAINERD != "2")
    lift_faults()
    assert cluster.ready("other")


@pytest.mark.thorough
def test_a_canary_is_cold_every_time(cluster, ns, image):
    name = f"{REGISTRY}/{image()}:1"
    fault = throttle_registry(REGISTRY, "100MB/s", node_selector=on(1))
    for round_ in (1, 2):
        start_canary(name, ns, on(1), pull_only=True)
        wait_for_hits(round_)
        assert pulls_finish_within(60, ns, "app=chaoskube-canary")
        assert not any(pod["status"]["phase"] == "Running" for pod in cluster.list(kube.PODS))
        cluster.clear()
    assert evict_image(name, on(1))["removed"] == 1
    assert fault["hits"] == 2


@pytest.mark.thorough
def test_every_failure_as_the_kubelet_reports_it(cluster, ns, image):
    """All at once on one node, which also shows that they stack."""
    page = (ROOT / "docs/registry.md").read_text()
    faults = {}
    for failure in FAILURES:
        faults[failure] = fail_registry(REGISTRY, failure, repositories=image(failure), node_selector=on(2))
    for failure, (cause, message) in FAILURES.items():
        cluster.pod(failure, f"{ns}/{failure}:1", node=2)
        told = cluster.event("Failed", failure, "Failed to pull")["message"]
        for words in message.split(" ... "):
            assert words in told
            assert words in page
        assert pull_failure_cause(ns, f"app={failure}") == cause
        assert "failed to resolve" not in said()["message"]  # the same words before every cause
        cluster.api.delete(kube.PODS.at(ns, failure), gracePeriodSeconds=0)  # the node has few pod slots
    lift_faults()
    assert all(fault["hits"] for fault in faults.values())


def test_a_stall_hangs_and_latency_is_late_until_they_are_undone_in_any_order(cluster, ns, image):
    original = cluster.on_node(2, f"cat {HOSTS}")
    fail_registry(REGISTRY, "stall", repositories=image("stall"), node_selector=on(2), after_bytes="64KiB")
    cluster.pod("stall", f"{ns}/stall:1", node=2)
    wait_for_hits()
    throttle_registry(REGISTRY, "1KiB/s", repositories=image("slow"), node_selector=on(2))
    fail_registry(REGISTRY, "latency", repositories=image("late"), node_selector=on(2), delay=2, requests="blob")
    cluster.pod("late", f"{ns}/late:1", node=2)
    assert pulls.finished_pull(cluster.event("Pulled", "late")).download > 2
    assert pull_failure_cause(ns, "app=stall", 0) == "still-waiting"

    cluster.pod("slow", f"{ns}/slow:1", node=2)
    cluster.event("Pulling", "slow")
    lift_faults("throttle_registry")  # the middle of the chain
    assert cluster.ready("slow")
    assert cluster.on_node(2, f"cat {HOSTS}") != original
    assert not no_pull_failures(ns, "app=stall", 0)
    with pytest.raises(ActivityFailed, match="still in force"):
        recovers_within(ns)
    lift_faults()
    assert cluster.on_node(2, f"cat {HOSTS}") == original
    assert recovers_within(ns, limit=60)


def test_credentials_are_rejected_part_way_through_a_pull(cluster, ns):
    secret = cluster.api.get(kube.SECRETS.at("default", "sandbox-registry"))
    cluster.create(kube.SECRETS, "login", type=secret["type"], data=secret["data"])
    evict_image(f"{REGISTRY}/private/web:1", on(1))
    fault = fail_registry(REGISTRY, "unauthorized", requests="blob", node_selector=on(1))
    cluster.pod("private", "private/web:1", node=1, imagePullSecrets=[{"name": "login"}])
    assert pull_failure_cause(ns, within=60) == "auth"
    assert "failed to copy" in said()["message"]
    log = cluster.kubectl("logs", "-n", "proxies", f"daemonset/{fault['name']}-0")
    assert "Bearer" not in log
