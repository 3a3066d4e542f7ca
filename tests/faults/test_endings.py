"""Faults end, whatever happens. `make soak` runs the random kills many more times."""

import json
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from chaoskube_faults._kube import Query, View, kube, objects
from chaoskube_faults._sandbox.cluster import control_plane
from chaoskube_faults.actions import lift_faults
from chaoskube_faults.node.probes import nodes_healthy
from chaoskube_faults.registry.actions import throttle_registry
from chaoskube_faults.webhook.actions import inject_webhook_latency
from chaoskube_faults.workload.probes import pods_ready
from chaoskube_shared.replacement import INJECTED_GRACE_LABEL, evict
from support.cluster import PROXIES, REGISTRY, Cluster, eventually, on
from support.commands import (
    ROOT,
    activity,
    cli,
    experiment,
    kill_machine,
    read_until,
    results_in,
    run,
    saved,
    shell,
    start,
)
from support.stage import FAULTS, stage_in

WAYS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGKILL", "machine")
KILLS = int(os.environ.get("TEST_KILLS", len(WAYS)))
UNTIL_THE_LATE_CLEANUP = 180
THROTTLE = activity("registry.actions.throttle_registry", registry=REGISTRY, bandwidth="1KiB/s")


def effects(cluster):
    """What of a fault can still harm."""
    found = [*cluster.list(kube.MUTATING), *cluster.list(kube.PODS, INJECTED_GRACE_LABEL)]
    return [objects.title_of(item) for item in found], cluster.node_files()


def fault_and_way(seed):
    """Every fault comes once in each round, and each round moves the ways on by one."""
    rounds, place = divmod(seed, len(FAULTS))
    return list(FAULTS)[place], WAYS[(place + rounds) % len(WAYS)]


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_at_a_random_moment(cluster, seed, tmp_path, monkeypatch, record_property):
    chance, (name, way) = random.Random(seed), fault_and_way(seed)
    if chance.random() < 0.5:
        monkeypatch.delenv("CHAOSKUBE_PROXY_NAMESPACE")
    with stage_in(cluster, tmp_path) as stage:
        stage.prepare(name)
        method = [stage.fault(name), activity("actions.wait_for_hits")]
        before, runner = stage.effects(), start("run", saved(tmp_path, experiment(*method)), "--report-dir", tmp_path)
        # A run goes straight from inject to undo, and each takes a few seconds.
        moment = chance.choice(["Method:", "Method:", "In force", "After:"])
        read_until(runner, "Method:" if moment == "Method:" else "In force")
        if moment != "Method:":
            stage.meet(name)
        if moment == "After:":
            read_until(runner, moment)
        time.sleep(chance.uniform(0, 2.5))
        record_property("running", runner.poll() is None)
        kill_machine(runner) if way == "machine" else runner.send_signal(getattr(signal, way))
        killed = time.monotonic()
        runner.communicate()

        eventually(stage.effects, before, 30)
        try:
            # Even with no CronJob, a lost machine's namespace takes over 20 s to go, and longer on busy cores.
            eventually(cluster.ours, [], UNTIL_THE_LATE_CLEANUP if way == "machine" else 30)
            record_property("seconds", time.monotonic() - killed)
        except AssertionError:
            # With the machine lost while no proxy runs, nobody is left to remove the inert objects.
            assert way == "machine"
            assert stage.effects() == before
            record_property("inert", True)
            cli("cleanup")
            eventually(cluster.ours, [])  # if a proxy removed the record first, its namespace may still be Terminating
        assert stage.effects() == before
    assert results_in(tmp_path)[0]["verdict"] == "inconclusive" or moment != "Method:"


@pytest.mark.thorough
def test_nothing_is_left_when_the_machine_is_lost_before_any_proxy_exists(cluster, tmp_path):
    with View(cluster.api, Query(kube.PODS, PROXIES)) as view:
        runner = start("run", saved(tmp_path, experiment(THROTTLE)))
        assert view.until(lambda pods: any("-survey-" in objects.name_of(pod) for pod in pods), 120)
        kill_machine(runner)
    runner.communicate()
    assert cluster.ours() != []
    eventually(cluster.ours, [], UNTIL_THE_LATE_CLEANUP)


def test_a_signal_does_not_wait_for_the_pause_after_its_activity(cluster, ns, tmp_path):
    held = activity("storage.actions.delay_provisioning", ns=ns, delay=60)
    signalling = shell("kill -TERM $PPID; exec sleep 60") | {"pauses": {"after": 3600}}
    content = experiment(held, shell("true") | {"pauses": {"after": 1}}, signalling)
    result = run(tmp_path, content, expect=3)
    assert (result["interrupted"], result["residue"]) == (True, [])
    _, paused, cut = json.loads((tmp_path / "journal-01-experiment.json").read_text())["run"]
    assert paused["activity"]["pauses"] == {"after": 1}
    assert objects.epoch(cut["start"]) - objects.epoch(paused["end"]) >= 1


@pytest.mark.parametrize("how", ["killed", "evicted"])
def test_a_fault_ends_early_when_its_proxy_dies(cluster, ns, how):
    before = effects(cluster)
    faults = [
        inject_webhook_latency(ns, outcome="hang", failure_policy="Fail"),
        throttle_registry(REGISTRY, "1KiB/s", node_selector=on(1)),
    ]
    for pod in Cluster(cluster.sandbox, PROXIES).list(kube.PODS, "chaoskube-faults/proxy"):
        cluster.signal(pod, 9) if how == "killed" else evict(cluster.api, pod)
    eventually(lambda: effects(cluster), before)
    eventually(cluster.ours, [])
    assert [fault["ended_early"] for fault in faults] == [True, True]


def test_cleanup_needs_no_runner_and_no_proxy_and_touches_only_what_is_ours(cluster, ns, tmp_path):
    before = effects(cluster)
    hang = activity("webhook.actions.inject_webhook_latency", ns=ns, outcome="hang", failure_policy="Fail")
    runner = start("run", saved(tmp_path, experiment(THROTTLE, hang | {"pauses": {"after": 300}})))
    read_until(runner, "1 mutating webhook")
    kill_machine(runner)
    runner.communicate()
    Cluster(cluster.sandbox, PROXIES).freeze_and_remove_pods()
    assert effects(cluster)[1] != before[1]
    lookalike = {"metadata": {"name": ns, "labels": {"app.kubernetes.io/managed-by": "chaoskube-faults"}}}
    cluster.api.create(kube.CLUSTER_ROLES, lookalike)

    cleaned = json.loads(cli("cleanup", "--json"))["faults"]

    assert [fault["residue"] for fault in cleaned] == [[], []]
    assert effects(cluster) == before
    assert cluster.ours() == [f"clusterrole/{ns}"]
    cluster.api.delete(kube.CLUSTER_ROLES.at(name=ns))


def test_version_1_records_are_shown_and_undone(cluster):
    for record_role in json.loads((ROOT / "tests/formats/v1/records.json").read_text()):
        cluster.api.create(kube.CLUSTER_ROLES, record_role)
    shown = [(fault["action"], fault["started_by"]) for fault in json.loads(cli("status", "--json"))["faults"]]
    assert shown == [("throttle_registry", "ci@runner"), ("inject_grace_period", "ci@runner")]
    assert cli("cleanup").count("Removed") == 2


def test_overlapping_runs_leave_each_other_alone(cluster, ns, tmp_path):
    original = cluster.node_files()
    mine = throttle_registry(REGISTRY, "1KiB/s")
    cli("run", saved(tmp_path, experiment(THROTTLE)), expect=3)
    assert not mine["ended"]
    assert cluster.node_files() != original
    assert mine["name"] in cli("status")
    cli("cleanup", mine["name"])
    assert cluster.node_files() == original
    assert (mine["ended_early"], mine["ended_because"]) == (True, "someone ran cleanup, or deleted its record")


def test_faults_end_and_probes_carry_on_while_the_api_server_is_away(cluster, ns):
    hub, before = cluster.sandbox.control_machine, effects(cluster)
    faults = [throttle_registry(REGISTRY, "1KiB/s", node_selector=on(1)), inject_webhook_latency(ns, 1)]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(pods_ready, ns, "app=web", 240)
        cluster.pod("first")  # gives the probe the time to begin its watch
        cluster.ready("first")
        # The controllers restart with it. Or else they could find the nodes' leases stale during a later test.
        cluster.kill("kube-apiserver", "kube-controller-manager", "kube-scheduler")
        try:
            eventually(cluster.node_files, before[1], 30)
        finally:
            control_plane.start_api_server(hub)
            eventually(lambda: control_plane.is_ready(cluster.api), True)
            control_plane.start_controllers(hub)
        cluster.pod("web")
        assert waiting.result()
    eventually(lambda: effects(cluster), before)
    lift_faults()
    assert [fault["ended_because"] for fault in faults] == ["the runner's heartbeat stopped"] * 2
    for node in (1, 2):  # each kubelet has its watches back
        cluster.pod(f"on-{node}", node=node)
        cluster.ready(f"on-{node}")
    assert nodes_healthy(within=60)
