"""Experiments at the same time on one sandbox."""

import signal

import pytest

from chaoskube_faults._kube import kube
from chaoskube_faults._runs.checks.blast_radius import blast_radii_of, is_self_contained
from chaoskube_faults._runs.experiment import Experiment
from chaoskube_faults._sandbox.processes.parallel import most_at_once
from support.cluster import Cluster, eventually
from support.commands import activity, cli, experiment, read_until, results_in, saved, shell, start

needs_two_cores = pytest.mark.skipif(most_at_once() < 2, reason="one core runs one experiment at a time")


@pytest.fixture
def other(cluster):
    made = Cluster(cluster.sandbox).namespace(f"{cluster.ns}-other")
    yield made
    made.clear()
    made.api.delete(kube.NAMESPACES.at(name=made.ns))


def slow_admission(ns, *more):
    fault = activity("webhook.actions.inject_webhook_latency", ns=ns, delay=0.1)
    return experiment(fault, *more, title=f"In {ns}")


def radii(folder, *contents):
    return blast_radii_of([Experiment(folder / "a.json", content) for content in contents])


def test_only_faults_within_unrelated_namespaces_cannot_meet(cluster, other, tmp_path):
    mine, theirs = slow_admission(cluster.ns), slow_admission(other.ns)
    everywhere = [
        experiment(activity("registry.actions.throttle_registry", registry="registry.sandbox.test", bandwidth="1MB/s")),
        experiment(activity("node.actions.drain_node", name="node-1", ns=other.ns)),
        experiment(activity("storage.actions.delay_provisioning", ns="*", delay=1, allow="cluster-wide")),
        slow_admission("not-there"),
    ]

    first, second, *rest = radii(tmp_path, mine, theirs, *everywhere)

    assert first.meets(first)
    assert not first.meets(second)
    assert [first.meets(found) for found in rest] == [True] * len(everywhere)
    cluster.kubectl("create", "configmap", "calls", f"--from-literal=url=http://api.{other.ns}:80/")
    first, second = radii(tmp_path, mine, theirs)
    assert first.meets(second)


def test_what_may_prepare_a_later_experiment_is_not_self_contained(tmp_path):
    def verdict(*steps):
        return is_self_contained(Experiment(tmp_path / "a.json", slow_admission("a", *steps)))

    assert verdict()
    assert not verdict(shell("true"))
    assert not verdict(activity("workload.actions.start_job", ns="a", workload="cronjob/seed"))


@pytest.fixture
def pair(cluster, other, tmp_path):
    """Saves two experiments that hold, and gives the options that say that the cluster is a sandbox."""

    def save(*pauses):
        for number, (place, pause) in enumerate(zip((cluster, other), pauses, strict=True)):
            place.kubectl("create", "deployment", "web", "--image", "registry.sandbox.test/web:1")
            place.kubectl("rollout", "status", "deployment/web")
            evict = activity("workload.actions.evict_pods", ns=place.ns, workload="deployment/web")
            wait = activity("actions.wait_for_hits") | {"pauses": {"after": pause}}
            saved(tmp_path, slow_admission(place.ns, evict, wait), f"{number}.json")
        return {"cwd": tmp_path, "env": {"CHAOSKUBE_SANDBOX": str(cluster.sandbox.folder)}}

    return save


@needs_two_cores
@pytest.mark.thorough
def test_they_overlap_only_on_a_sandbox_and_are_told_in_order(pair, cluster, other, tmp_path):
    options = pair(6, 0)

    def overlap(*flags, **changed):
        output = cli("run", "0.json", "1.json", "--report-dir", "out", *flags, **options | changed)
        first, second = results_in(tmp_path / "out")
        assert (first["title"], second["title"]) == (f"In {cluster.ns}", f"In {other.ns}")
        before, after = output.split(f"In {other.ns}\n")
        assert other.ns not in before
        assert before.count("HELD") == after.count("HELD") == 1
        return second["started"] < first["ended"]

    assert overlap()
    assert not overlap("--one-at-a-time")
    assert not overlap(env={})


@needs_two_cores
@pytest.mark.thorough
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_stops_and_cleans_all(pair, cluster, tmp_path, number):
    def in_force():
        return cli("status").count("in force ")

    with start("run", "0.json", "1.json", "0.json", "--report-dir", "out", **pair(300, 300)) as process:
        read_until(process, "wait_for_hits")
        eventually(in_force, 2)
        process.send_signal(number)
        process.communicate()

    if number == signal.SIGKILL:
        eventually(cluster.ours, [])
        return
    assert process.returncode == 3
    assert cluster.ours() == []
    results = results_in(tmp_path / "out")
    assert [(found["interrupted"], found["residue"]) for found in results] == [(True, []), (True, []), (False, [])]
